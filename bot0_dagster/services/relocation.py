"""Updates the stored paths when the workspace is renamed, copied or restored to another directory."""

import os
from pathlib import Path

from bot0_dagster.config import get_settings
from bot0_dagster.db import (
    daemons,
    database,
    relocated_paths,
    served_triggers,
    triggers,
    watched_files,
)
from bot0_dagster.models.daemon import WorkspaceStatus
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.stored_paths import replace_directory

# The columns whose free text may contain an absolute path, as after `--command "$PWD/handle.sh"`.
_TEXT_COLUMNS = ("response_command", "response_prompt", "inputs", "mcp_servers")


def move_workspace(directory: Path) -> None:
    """Record `directory` as the workspace of the daemon that is starting. Its triggers' paths follow."""
    _set_workspace(str(directory), "confirmed")


def is_workspace_provisional() -> bool:
    """Return whether the recorded workspace is only the directory in which a trigger was first deployed."""
    recorded, status = relocated_paths.get_workspace_record()
    return status == "provisional" and not (recorded and _list_agent_files(recorded))


def detect_renamed_workspace() -> None:
    """Record the current directory if no workspace is recorded, or if the workspace was renamed to it.

    A command may run in any directory, so a recorded workspace that still exists is never replaced.
    """
    with database.confine(OPERATOR):
        current, (recorded, status) = get_settings().workspace, relocated_paths.get_workspace_record()
        if not recorded:
            _set_workspace(str(current), "provisional")
        elif recorded != str(current) and not os.path.isdir(recorded):  # noqa: PTH112 (Path may raise)
            names = _list_agent_files(recorded)
            if not names or any((current / name).exists() for name in names):
                _set_workspace(str(current), "provisional" if status == "provisional" else "confirmed")


def _list_agent_files(workspace: str) -> list[Path]:
    """Return the enabled agent files that were loaded from `workspace`, relative to it."""
    files = (Path(trigger.path) for trigger in served_triggers.list_enabled_agent_files())
    return [file.relative_to(workspace) for file in files if file.is_relative_to(workspace)]


def _set_workspace(directory: str, status: WorkspaceStatus) -> None:
    with database.advisory_lock(f"workspace {daemons.get_local_daemon().id}"):
        database.extend_idle_timeout()
        previous, previous_status = relocated_paths.get_workspace_record()
        if previous == directory and previous_status != "restored":
            daemons.update_local_daemon(workspace_status=status)
            return
        # A trigger that was deployed in some directory before any daemon ran keeps running there.
        if previous and not (is_workspace_provisional() and os.path.isdir(previous)):  # noqa: PTH112
            _replace_references(previous, directory)
        _save_relative_paths(directory)
        daemons.update_local_daemon(workspace_status=status)


def _replace_references(previous: str, directory: str) -> None:
    """Replace each stored reference to the directory `previous` with one to `directory`."""
    daemons.update_local_daemon(workspace=directory)
    for trigger in triggers.list_local_triggers():
        if not trigger.file:
            texts = {name: value for name, value in trigger.to_fields().items() if name in _TEXT_COLUMNS}
            triggers.update_trigger(trigger.id, **replace_directory(texts, previous, directory))
        trigger.source.relocate_state(trigger, previous, directory)
    relocated_paths.rewrite_watch_payloads(previous, directory)
    relocated_paths.rewrite_agent_checkpoints(previous, directory)
    relocated_paths.rewrite_proposals(previous, directory)


def _save_relative_paths(directory: str) -> None:
    """Record the workspace `directory`, and store each path relative to it without changing its meaning."""
    checkpoints = [
        (trigger, watched_files.load_checkpoint(trigger.id)) for trigger in triggers.list_local_triggers()
    ]
    daemons.update_local_daemon(workspace=directory)
    for trigger, checkpoint in checkpoints:
        triggers.save_definition(trigger.id, trigger, trigger)
        watched_files.delete_checkpoint(trigger.id)
        watched_files.save_checkpoint(trigger.id, checkpoint)
