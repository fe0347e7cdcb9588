"""A `--command` for folder_changes.py: reads the event on stdin, and prints a sentence."""

import json
import sys

event = json.load(sys.stdin)
payload = event["payload"]

if event["type"] == "first_look":
    print(f"Files in {payload['folder']}: {len(payload['added'])}. Add one, and I will notice.")
else:
    kinds = [kind for kind in ("added", "changed", "removed") if payload[kind]]
    print(" ".join(f"{kind.capitalize()}: {', '.join(payload[kind])}." for kind in kinds))
