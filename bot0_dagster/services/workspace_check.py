"""Distinguishes a moved or copied workspace from an unrelated directory, when a daemon starts."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bot0_dagster.common import env_file
from bot0_dagster.config import STARTUP_VARIABLES, get_settings, list_env_files
from bot0_dagster.db import triggers, workspaces
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME, Trigger
from bot0_dagster.services import relocation
from bot0_dagster.sources.composio.options import ComposioSource
from bot0_dagster.sources.polling.options import PolledSource

_MAX_LISTED = 3
_RELATIVE_PATH = re.compile(r"(?<![\w./$~-])(?:\./)?\w[\w./-]*")
# The file name after `>` or `>>`, which the shell creates. Its directory must exist.
_OUTPUT_REDIRECTION = re.compile(r">\s*[\w.-]+(?![\w./-])")


def check_workspace(directory: Path) -> None:
    """Raise if `directory` lacks a file or variable that the triggers have in the recorded workspace."""
    recorded = workspaces.get_workspace()
    if not recorded or Path(recorded) == directory or relocation.is_workspace_provisional():
        return
    previous = Path(recorded)
    local_triggers = [
        trigger for trigger in triggers.list_local_triggers() if trigger.name != CHAT_TRIGGER_NAME
    ]
    paths = {path for trigger in local_triggers for path in _list_paths(trigger) if path.exists()}
    relative_paths = sorted(path.relative_to(previous) for path in paths if path.is_relative_to(previous))
    missing = [str(path) for path in relative_paths if not (directory / path).exists()]
    missing += [
        f"{name} in .env"
        for name in _list_variables(local_triggers, previous)
        if not get_settings().get_variable(name)
    ]
    if missing:
        more = f" and {len(missing) - _MAX_LISTED} more" if len(missing) > _MAX_LISTED else ""
        raise Bot0Error(
            f"The triggers of this home belong to the workspace {previous}, and {directory} lacks "
            f"{', '.join(missing[:_MAX_LISTED])}{more}. Start bot0 there (cd {shlex.quote(recorded)}), "
            "copy what is missing to move the workspace here, or set BOT0_HOME to run a separate bot0."
        )


def _list_paths(trigger: Trigger) -> Iterator[Path]:
    """Yield the paths that `trigger` stores, and each word of its code that may be a relative path."""
    fields, paths = trigger.to_fields(), [trigger.file.path] if trigger.file else []

    def collect_path(path: str) -> str:
        paths.append(path)
        return path

    for declaration in trigger.list_declarations():
        if declaration.holds_paths:
            declaration.map_paths(declaration.get_value(fields), collect_path)
    command = _OUTPUT_REDIRECTION.sub("", fields.get("response_command", ""))
    paths += _RELATIVE_PATH.findall(" ".join([command, *trigger.permissions.mcp_servers.values()]))
    if isinstance(trigger.source, PolledSource):
        paths += trigger.source.list_referenced_paths()
    return (Path(trigger.cwd, path) for path in ("", *paths))


def _list_variables(local_triggers: list[Trigger], workspace: Path) -> list[str]:
    """Return the variables of the `.env` in `workspace` that `local_triggers` name, or need to respond."""
    words = {word for trigger in local_triggers for word in re.findall(r"\w+", str(trigger.to_fields()))}
    needs_settings = any(
        trigger.agent.response_prompt or trigger.notify or isinstance(trigger.source, ComposioSource)
        for trigger in local_triggers
    )
    return [
        name
        for path in list_env_files(workspace)
        for name, value in env_file.read_variables(path, skip_invalid_lines=True).items()
        if value and name not in STARTUP_VARIABLES
        if name in words or (needs_settings and env_file.SETTING_NAME_PATTERN.fullmatch(name))
    ]
