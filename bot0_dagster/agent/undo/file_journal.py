"""Records what one tool call changes in files, and keeps their previous content for `bot0 undo`."""

import fcntl
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import UUID

from bot0_dagster.agent.tool_interrupts import ApprovalRequiredError
from bot0_dagster.common import limits
from bot0_dagster.config import get_settings
from bot0_dagster.db import file_changes
from bot0_dagster.models.file_change import FileChange, hash_range, read_content, read_stamp

_LOCK_FILE_COUNT = 64


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Exclude this home's other writers of `path`, which need not exist."""
    lock_file = get_settings().ensure_directory("locks") / str(
        zlib.crc32(os.fsencode(path)) % _LOCK_FILE_COUNT
    )
    with lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Journal:
    """Call a `record_` method before each change. Closing stores the changes that took place.

    Previous content is committed before it is overwritten, so a crash cannot lose it.
    """

    def __init__(self, event_id: UUID, may_lose_content: bool, check_path: Callable[[Path], None]) -> None:
        """`check_path` raises ApprovalRequiredError for a path that may not be changed without approval."""
        self._event_id, self._may_lose_content, self._check_path = event_id, may_lose_content, check_path
        self._open: dict[Path, FileChange] = {}
        self._finished: dict[UUID, FileChange] = {}
        self._changed_paths: set[Path] = set()
        self._append_ends: dict[Path, int] = {}
        self._stored_ids: set[UUID] = set()
        # For a change that continues one of an earlier call, the id of that one. It needs no second copy.
        self._continued_ids: dict[UUID, UUID] = {}
        self._used_bytes = self._buffered_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def open_changes(self) -> list[FileChange]:
        return [change for path, change in self._open.items() if path == change.path]

    def get_open_kind(self, path: Path) -> str | None:
        return self._open[path].kind if path in self._open else None

    def get_original_content(self, change: FileChange) -> bytes:
        """Return the previous content of `change`, without what this call had appended before it."""
        appends = (
            earlier
            for earlier in self._finished.values()
            if earlier.path == change.path and earlier.kind == "append"
        )
        return (change.content or b"")[
            : min((earlier.appended_range.start for earlier in appends), default=None)
        ]

    def record_append(self, path: Path) -> None:
        stamp, own_end = read_stamp(path), self._append_ends.get(path)
        has_foreign_data = stamp and own_end is not None and own_end < stamp[0]
        if self.get_open_kind(path) in (None, "move") or has_foreign_data:
            self._finish_change(path)
            self._start_change(FileChange("append", path, stamp, stamp))

    def set_append_end(self, path: Path, offset: int | None) -> None:
        """Record that the call's appends reach `offset`, or with None that they may reach the file's end."""
        if offset is None or self.get_open_kind(path) != "append":
            self._append_ends.pop(path, None)
        else:
            self._append_ends[path] = max(
                offset, self._append_ends.get(path, self._open[path].appended_range.start)
            )

    def record_replace(self, path: Path, *, may_lose_content: bool = False, is_likely: bool = True) -> None:
        """Raises ApprovalRequiredError over the limit. Unless `is_likely`, the copy stays in memory."""
        if self.get_open_kind(path) == "replace":
            return
        self._finish_change(path)
        change = FileChange("replace", path, stamp := read_stamp(path), stamp)
        latest = self._latest_changes.get(path) if stamp and path not in self._changed_paths else None
        if latest and latest.kind == "replace" and latest.after == stamp:
            self._continued_ids[change.id] = latest.id
        self._start_change(change, may_lose_content, is_likely)

    def record_move(self, source: Path, destination: Path) -> None:
        self._finish_change(source)
        self._finish_change(destination)
        if read_stamp(source):
            self._start_change(
                FileChange("move", destination, stamp := read_stamp(destination), stamp, source)
            )

    def finish_changes(self) -> list[FileChange]:
        """Return the changes that took place, oldest first."""
        for path in list(self._open):
            self._finish_change(path)
        return sorted(self._finished.values(), key=lambda change: change.id)

    def discard_change(self, change: FileChange) -> None:
        self._finished.pop(change.id, None)
        if change.id in self._stored_ids:
            file_changes.delete_change(change.id)

    def close(self) -> None:
        new_changes = []
        for change in self.finish_changes():
            if change.id in self._stored_ids or change.id in self._continued_ids:
                file_changes.set_after(self._continued_ids.get(change.id, change.id), change.after)
            else:
                new_changes.append(change)
        if new_changes:
            file_changes.insert_changes(self._event_id, new_changes)

    def _start_change(
        self, change: FileChange, may_lose_content: bool = False, is_likely: bool = True
    ) -> None:
        self._check_path(change.path)
        if change.before and change.kind != "append":
            self._save_content(change, change.before[0], may_lose_content or self._may_lose_content)
            if is_likely and change.id not in self._continued_ids:
                file_changes.insert_changes(self._event_id, [change])
                self._stored_ids.add(change.id)
        self._open |= dict.fromkeys(change.paths, change)

    def _save_content(self, change: FileChange, size: int, may_lose_content: bool) -> None:
        new_bytes = 0 if change.id in self._continued_ids else size
        free_bytes, limit_name = self._free_space
        if (
            self._used_bytes + new_bytes <= free_bytes
            and self._buffered_bytes + size <= limits.UNDO_EVENT_BYTES
        ):
            change.content, change.mode = read_content(change.path), change.path.lstat().st_mode
            change.kept_bytes = len(change.content)
            self._used_bytes += new_bytes
            self._buffered_bytes += size
        elif not may_lose_content:
            raise ApprovalRequiredError(
                f"it overwrites {change.path} ({size:,} bytes), which `bot0 undo` could not restore: "
                f"bot0 keeps up to {limit_name}"
            )

    def _finish_change(self, path: Path) -> None:
        if not (change := self._open.get(path)):
            return
        for changed_path in change.paths:
            self._open.pop(changed_path, None)
        change.after = read_stamp(change.path)
        if (own_end := self._append_ends.pop(change.path, None)) is not None and change.after:
            change.after[0] = min(own_end, change.after[0])
        if not _is_applied(change):
            self.discard_change(change)
            return
        if (
            change.id not in self._stored_ids
            and change.id not in self._continued_ids
            and _has_only_grown(change)
        ):
            change.kind, change.content, change.kept_bytes = "append", None, None
        change.digest = hash_range(change.path, change.appended_range) if change.kind == "append" else None
        self._finished[change.id] = change
        self._changed_paths.update(change.paths)

    @cached_property
    def _earlier_changes(self) -> list[FileChange]:
        return file_changes.list_changes(self._event_id)

    @cached_property
    def _latest_changes(self) -> dict[Path, FileChange]:
        return {path: change for change in self._earlier_changes for path in change.paths}

    @cached_property
    def _free_space(self) -> tuple[int, str]:
        """The bytes that may still be kept, and the limit that decides that."""
        event_bytes = sum(change.kept_bytes or 0 for change in self._earlier_changes)
        return min(
            (
                limits.UNDO_EVENT_BYTES - event_bytes,
                f"{limits.UNDO_EVENT_BYTES // limits.MB} MB for an event",
            ),
            (
                limits.UNDO_TOTAL_BYTES - file_changes.count_stored_bytes(),
                f"{limits.UNDO_TOTAL_BYTES // limits.MB:,} MB in all, for BOT0_KEEP_EVENTS",
            ),
        )


def _has_only_grown(change: FileChange) -> bool:
    if not (change.content and change.appended_range):
        return False
    return hash_range(change.path, range(len(change.content))) == hashlib.sha256(change.content).digest()


def _is_applied(change: FileChange) -> bool:
    if change.source:
        return read_stamp(change.source) is None
    if change.kind == "append":
        return bool(change.appended_range) or (change.after is not None and change.before is None)
    # A coarse file system clock can give a rewritten file its old stamp.
    return change.after != change.before or (
        change.content is not None and read_content(change.path) != change.content
    )
