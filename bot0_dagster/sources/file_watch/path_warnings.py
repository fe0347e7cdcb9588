"""Warnings about a watch's paths, for a deploy and for `bot0 why`."""

from pathlib import Path

from bot0_dagster.db import daemons
from bot0_dagster.models.response import AgentResponse
from bot0_dagster.models.trigger import Trigger


def list_path_warnings(trigger: Trigger, watch_paths: list[str]) -> list[str]:
    is_local = trigger.target_daemon_id == daemons.get_local_daemon().id
    warnings = []
    for path in watch_paths:
        if is_local and not Path(path).exists():
            warnings.append(f"{path} does not exist. It is watched from the time that it is created.")
        if _is_hidden_from_agent(trigger, path):
            warnings.append(f"Its agent cannot read {path}. To allow that, add --read-path or --path.")
    return warnings


def _is_hidden_from_agent(trigger: Trigger, path: str) -> bool:
    """Return whether the trigger has an agent with file tools, and none of its paths overlaps `path`."""
    permissions = trigger.permissions
    if not (isinstance(trigger.response, AgentResponse) and permissions.tools):
        return False
    return permissions.permission_mode != "dangerously_auto" and not any(
        Path(path).is_relative_to(allowed) or Path(allowed).is_relative_to(path)
        for allowed in (*permissions.paths, *permissions.read_only_paths)
    )
