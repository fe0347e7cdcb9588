"""The stored form of a path: relative to the workspace if it is inside it, and otherwise absolute.

`/srv/shop/in/a.pdf` in the workspace `/srv/shop` is stored as `{workspace}/in/a.pdf`. The prefix keeps it
distinct from a URL, and from a path that is relative to a trigger's `cwd`.
"""

import re
import shlex
from contextlib import suppress

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json

WORKSPACE_PREFIX = "{workspace}"
_SHELL_KEYS = ("command", "response_command", "mcp_servers")
_CLOSED_SHELL_TEXT = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*+""", re.DOTALL)


def encode_path(path: str, workspace: str | None) -> str:
    """Return the stored form of the absolute `path`. With no `workspace`, that is `path` itself."""
    return _replace_prefix(path, workspace, WORKSPACE_PREFIX) if workspace else path


def decode_path(stored_path: str, workspace: str | None) -> str:
    """Return the absolute path that `stored_path` has in `workspace`."""
    if not workspace:
        return stored_path
    return _replace_prefix(stored_path, WORKSPACE_PREFIX, workspace.rstrip("/")) or (stored_path and "/")


def replace_directory(value: Json, old_directory: str, new_directory: str, is_shell: bool = False) -> Json:
    """Return `value` with `new_directory` wherever one of its strings names a path in `old_directory`."""
    if isinstance(value, list):
        return [replace_directory(item, old_directory, new_directory, is_shell) for item in value]
    # A model's reasoning is signed, and its provider refuses an altered copy.
    if isinstance(value, dict) and value.get("part_kind") != "thinking":
        return {
            key: replace_directory(item, old_directory, new_directory, is_shell or key in _SHELL_KEYS)
            for key, item in value.items()
        }
    if not isinstance(value, str) or old_directory == "/":
        return value
    if value.startswith(("{", "[")):
        # In JSON text, such as a tool call's arguments, a path may be spelled with escapes.
        with suppress(ValueError, RecursionError):
            parsed = exact_json.loads(value)
            replaced = replace_directory(parsed, old_directory, new_directory)
            return value if replaced == parsed else exact_json.dumps(replaced)
    return re.sub(
        rf"(?<![\w./~-]){re.escape(old_directory)}(?![\w-]|\.\w)",
        lambda match: _quote_in_command(value[: match.start()], new_directory) if is_shell else new_directory,
        value,
    )


def _quote_in_command(command_start: str, text: str) -> str:
    """Return `text` as one literal piece of a word, inside whichever quote `command_start` leaves open."""
    quoted = shlex.quote(text)
    open_quote = _CLOSED_SHELL_TEXT.sub("", command_start, count=1)[:1]
    return text if quoted == text else f"{open_quote}{quoted}{open_quote}"


def _replace_prefix(path: str, old_prefix: str, new_prefix: str) -> str:
    has_prefix = path == old_prefix or path.startswith(old_prefix + "/")
    return new_prefix + path[len(old_prefix) :] if has_prefix else path
