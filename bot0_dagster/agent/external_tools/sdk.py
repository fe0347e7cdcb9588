"""The module `agent_md.sdk`, whose public names are Agentmd's. Each call is a request to the worker."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# The channel to the worker. What a tool prints goes to stderr instead, and its stdin is empty.
_input, _output = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)


def send_message(**message: Any) -> None:
    print(json.dumps(message, default=str), file=_output)


def receive_message() -> Any:
    return json.loads(line) if (line := _input.readline()) else sys.exit()


def resolve_path(path: str) -> tuple[Path | None, str | None]:
    """Return the resolved path and None, or None and the reason that the agent may not use `path`."""
    resolved, error = _send_request("resolve_path", path)
    return resolved and Path(resolved), error


def workspace_root() -> Path:
    return Path(_send_request("workspace_root"))


def agent_name() -> str:
    return str(_send_request("agent_name"))


def agent_paths() -> dict[str, Path]:
    return {alias: Path(path) for alias, path in _send_request("agent_paths").items()}


def execution_id() -> str:
    return str(_send_request("execution_id"))


def request_confirmation(message: str, **_: Any) -> bool:
    return (_ask_owner(message, "confirm") or "no").strip().lower() not in ("no", "n", "false")


def request_input(message: str, **_: Any) -> str:
    return _ask_owner(message, "input")


def request_choice(message: str, options: Sequence[str], **_: Any) -> str:
    return _ask_owner(message, "choice", options=list(map(str, options)))


def _ask_owner(question: str, kind: str, **fields: Any) -> str:
    return str(_send_request("ask", {"question": question, "kind": kind, **fields}) or "")


def _send_request(name: str, argument: Any = None) -> Any:
    send_message(request=[name, argument])
    return receive_message()
