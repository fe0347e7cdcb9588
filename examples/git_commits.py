"""Fires once for each new commit on the local branches of a repository: TRIGGER_REPO, or the working one."""

import json
import os
import subprocess
import sys
from pathlib import Path


def git(*arguments):
    command = ["git", "-C", os.environ.get("TRIGGER_REPO", "."), *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
    if result.returncode:
        sys.exit(result.returncode)
    return result.stdout


state = json.loads(Path(sys.argv[sys.argv.index("--state") + 1]).read_text())
tips = git("rev-parse", "--branches").split()
# With no checkpoint, the last few commits stand for the history.
since = [f"^{tip}" for tip in state["tips"]] if "tips" in state else ["--max-count=20"]
log = git("log", "-z", "--reverse", "--ignore-missing", "--format=%H%n%an%n%B", *tips, *since) if tips else ""

events = []
for entry in filter(None, log.split("\0")):
    commit, author, message = entry.split("\n", 2)
    payload = {"commit": commit, "author": author, "message": message.strip()}
    events.append({"id": commit, "type": "commit", "payload": payload})
print(json.dumps({"fired": bool(events), "events": events, "newState": {"tips": tips}}))
