"""Keeps the operator's triggers in sync with the workspace's agent files."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bot0_dagster.agent_files import agentmd, discovery
from bot0_dagster.common.text import to_storable
from bot0_dagster.config import get_settings
from bot0_dagster.db import load_errors, outbox, served_triggers, triggers
from bot0_dagster.errors import DatabaseUnavailableError
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import file_triggers

# A file that changed this recently may be partly written, so its error is not reported yet.
_WRITE_GRACE_SECONDS = 1
_RETRY_SECONDS = 60


class _FileVersion(NamedTuple):
    changed_at: float
    size: int


@dataclass
class _FileRecord:
    """The outcome of the last attempt to load one file."""

    # The versions of the file, Agentmd's config and `script_paths`.
    versions: list[_FileVersion | None] = field(default_factory=list)
    script_paths: list[Path] = field(default_factory=list)
    retry_at: float = math.inf


class FileReloader:
    """Loads an agent file whenever it, one of its scripts or Agentmd's config has changed."""

    def __init__(self) -> None:
        self._records: dict[Path, _FileRecord] | None = None

    def reload_files(self) -> None:
        paths = discovery.list_agent_files(get_settings().workspace)
        if self._records is None or self._records.keys() - paths:
            load_errors.prune_load_errors(paths)
        self._records = {path: (self._records or {}).get(path) or _FileRecord() for path in paths}
        for path, record in self._records.items():
            versions = list(map(_get_file_version, [path, agentmd.get_config_path(), *record.script_paths]))
            if versions != record.versions or time.time() > record.retry_at:
                _reload_file(path, record, versions)
        _disable_removed_files()


def _reload_file(path: Path, record: _FileRecord, versions: list[_FileVersion | None]) -> None:
    try:
        parsed = file_triggers.load_file(OPERATOR, path)
    except DatabaseUnavailableError:
        raise
    except Exception as error:
        if versions[0] and 0 <= time.time() - versions[0].changed_at < _WRITE_GRACE_SECONDS:
            return
        load_errors.save_load_error(path, str(error))
        _send_alert(path, versions[0], "was not loaded", [str(error)])
        # Its first poll, or a call to Composio, may have failed for a transient reason.
        record.retry_at = time.time() + _RETRY_SECONDS
    else:
        if parsed.warnings:
            _send_alert(path, versions[0], "has warnings", parsed.warnings)
        record.script_paths, record.retry_at = parsed.script_paths, math.inf
    record.versions = versions


def _send_alert(path: Path, version: _FileVersion | None, summary: str, messages: list[str]) -> None:
    """Send at most one alert with `summary` for each version of the file."""
    dedupe_key = to_storable(f"{version and tuple(version)} {summary} {path}")[:500]
    title, body = to_storable(f"{path.name} {summary}"), to_storable("\n".join(messages))
    outbox.add_notification(None, "alert", title, body, dedupe_key)


def _disable_removed_files() -> None:
    for agent_file in served_triggers.list_enabled_agent_files():
        trigger = None if Path(agent_file.path).exists() else triggers.get_trigger(agent_file.id)
        if trigger and trigger.file:
            disabled_file = trigger.file.model_copy(update={"enabled": False})
            disabled_trigger = trigger.model_copy(update={"file": disabled_file})
            triggers.save_definition(trigger.id, disabled_trigger, trigger)
            file_triggers.apply_enabled_flag(disabled_trigger)


def _get_file_version(path: Path) -> _FileVersion | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileVersion(status.st_ctime, status.st_size)
