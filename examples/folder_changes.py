"""Fires when files appear, change or go at the top of a folder: TRIGGER_FOLDER, or the working one."""

import json
import os
import sys
from pathlib import Path

state = json.loads(Path(sys.argv[sys.argv.index("--state") + 1]).read_text())
folder = Path(os.environ.get("TRIGGER_FOLDER", ".")).resolve()

before = state.get("files")
now = {
    path.name: path.stat().st_mtime_ns
    for path in sorted(folder.iterdir())
    if path.is_file() and not path.name.startswith(".")
}
known = before or {}
changes = {
    "added": [name for name in now if name not in known],
    "changed": [name for name in now if known.get(name, now[name]) != now[name]],
    "removed": [name for name in known if name not in now],
}

events = []
if before is None or any(changes.values()):
    kind = "first_look" if before is None else "files_changed"
    events.append({"type": kind, "payload": {"folder": str(folder), **changes}})
print(json.dumps({"fired": bool(events), "events": events, "newState": {"files": now}}))
