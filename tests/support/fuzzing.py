"""Schemathesis hooks. They aim requests at real triggers, and keep random text from being run."""

import schemathesis

QUIET = 'print(\'{"fired": false, "newState": {}}\')'
HARMLESS = {
    "detection_script": QUIET,
    "script_name": "a.py",
    "response_command": "true",
    "cwd": ".",
    "mcp_servers": {},
    "detector": None,
}


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        case.body |= {
            key: value
            for key, value in (HARMLESS | {"paths": [], "watch_paths": ["source"]}).items()
            if key in case.body
        }
    name = (case.path_parameters or {}).get("name")
    if name is not None and case.method != "DELETE" and len(str(name)) % 3:
        case.path_parameters["name"] = ("watch", "hook")[len(str(name)) % 3 - 1]
