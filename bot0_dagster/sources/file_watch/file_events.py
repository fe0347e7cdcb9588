"""Turns changed files into events, and attributes each to the attempt that may have caused it."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bot0_dagster.common import limits
from bot0_dagster.db import outbox, triggers, watched_files
from bot0_dagster.db.watched_files import FileStat
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.event_builder import build_event

# A file that is renamed from one of these suffixes is `created`, and not `moved`.
_TEMPORARY_SUFFIXES = (".crdownload", ".download", ".part", ".partial", ".tmp")
# A file's timestamp can precede its write, since the file system's clock is coarse. A deletion is timed by
# its notification, which follows it.
_EARLY_TOLERANCE_SECONDS = 0.02
_LATE_TOLERANCE_SECONDS = 0.15
_MAX_LOOKBACK_SECONDS = 3600


@dataclass(frozen=True)
class Change:
    # None if the file is missing.
    file_stat: FileStat | None
    # A Unix time.
    changed_at: float


@dataclass(frozen=True)
class FileEvent:
    event: NewEvent
    changed_at: float


def build_file_event(
    event_type: str, path: str, file_stat: FileStat, old_path: str | None = None
) -> NewEvent:
    paths = {"path": path, "old_path": old_path} if old_path else {"path": path}
    modified_at = datetime.fromtimestamp(file_stat.mtime_ns / 1e9, UTC)
    payload = {"event": event_type, **paths, "size": file_stat.size, "modified_at": modified_at}
    return build_event(event_type, payload)


def classify_changes(changes: Mapping[str, Change], previous: Mapping[str, FileStat]) -> Iterator[FileEvent]:
    """Yield the events of `changes`. A missing file whose size, time and inode reappear has moved."""
    missing_paths = defaultdict(list)
    for path, change in changes.items():
        if not change.file_stat:
            missing_paths[previous[path][:3]].append(path)
    for path, change in sorted(changes.items(), key=lambda item: (item[1].changed_at, item[0])):
        if file_stat := change.file_stat:
            old_path = candidates.pop() if (candidates := missing_paths.get(file_stat[:3])) else None
            if old_path and not old_path.lower().endswith(_TEMPORARY_SUFFIXES):
                event = build_file_event("moved", path, file_stat, old_path)
            else:
                event = build_file_event("modified" if path in previous else "created", path, file_stat)
            yield FileEvent(event, change.changed_at)
    for path in (path for paths in missing_paths.values() for path in paths):
        yield FileEvent(build_event("deleted", {"event": "deleted", "path": path}), changes[path].changed_at)


def assign_depths(trigger: Trigger, file_events: Sequence[FileEvent]) -> Iterator[NewEvent]:
    """Yield each event, one level deeper than the deepest attempt that could write when its file changed.

    The file system does not record who changed a file, so this is how a loop of attempts is detected.
    """
    now = time.time()
    oldest_age = now - min(item.changed_at for item in file_events)
    writers = watched_files.list_recent_writers(min(oldest_age, _MAX_LOOKBACK_SECONDS) + 1)
    for item in file_events:
        age = now - item.changed_at
        concurrent_writers = (
            writer
            for writer in writers
            if writer.end_age - _LATE_TOLERANCE_SECONDS <= age <= writer.start_age + _EARLY_TOLERANCE_SECONDS
        )
        writer = max(concurrent_writers, key=lambda writer: writer.depth, default=None)
        if writer and writer.depth >= limits.LOOP_DEPTH:
            _report_loop(trigger, writer.trigger_name, item.event)
        yield replace(item.event, depth=writer.depth + 1) if writer else item.event


def _report_loop(trigger: Trigger, writer_name: str, event: NewEvent) -> None:
    body = (
        f"{limits.LOOP_DEPTH} consecutive responses have each caused the next, and now {writer_name} has "
        f"changed {event.payload['path']}. That event is held. Have it write elsewhere, or exclude the file. "
        f"If this is not a loop, run `bot0 replay {trigger.name}`."
    )
    hourly_key = f"{triggers.get_database_time():%F %H} loop of {trigger.id}"
    outbox.add_notification(
        trigger.id, "alert", f"{trigger.name} was stopped in a loop", body, once=hourly_key
    )
