"""Reverses recorded file changes, newest first, and skips files that have changed since."""

import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot0_dagster.common import limits
from bot0_dagster.db import file_changes
from bot0_dagster.models.file_change import FileChange, FileStamp, hash_range, is_same_stamp, read_stamp


@dataclass(frozen=True)
class UndoStep:
    change: FileChange
    # Why the step is not safe or not possible.
    conflict: str | None
    is_skipped: bool

    def describe_plan(self) -> str:
        if self.is_skipped:
            return f"Will not {self.describe()}: {self.conflict}."
        return f"Will {self.describe()}" + (f", although {self.conflict}." if self.conflict else ".")

    def describe(self) -> str:
        change = self.change
        if change.kind == "append":
            return f"remove the {len(change.appended_range):,} bytes appended to {change.path}"
        if change.source:
            move = f"move {change.path} back to {change.source}"
            if change.has_lost_content:
                return f"{move} (the file that it replaced was over the limit, and was not kept)"
            return f"{move}, and restore the file that it replaced" if change.before else move
        if change.before is None:
            return f"delete {change.path}, which the agent created"
        return f"restore {change.path} ({change.before[0]:,} bytes)"


def plan_undo(changes: Sequence[FileChange], force: bool) -> list[UndoStep]:
    """Return a step for each of `changes`, newest first. With `force`, later changes are overwritten."""
    # The stamp that each path will have when the next step starts.
    stamps = {path: read_stamp(path) for change in changes for path in change.paths}
    skipped_paths: set[Path] = set()
    replaced_paths: set[Path] = set()
    has_lost_content = any(change.has_lost_content for change in changes)
    steps = []
    for change in reversed(changes):
        conflict: str | None
        is_unchanged = is_same_stamp(stamps[change.path], change.after)
        if blocked := skipped_paths.intersection(change.paths):
            conflict, is_possible = f"a later step for {min(blocked)} is skipped", False
        elif change.kind == "append":
            conflict = _find_append_conflict(change, is_unchanged, change.path in replaced_paths)
            is_possible = not conflict
        else:
            conflict, is_possible = _find_conflict(change, stamps, has_lost_content)
        steps.append(UndoStep(change, conflict, not is_possible or (bool(conflict) and not force)))
        if steps[-1].is_skipped:
            skipped_paths.update(change.paths)
        elif change.kind != "append":
            replaced_paths.update(change.paths)
            stamps |= {change.source: change.after} if change.source else {}
            stamps[change.path] = change.before
        elif is_unchanged:
            stamps[change.path] = change.before
    return steps


def undo_change(change: FileChange) -> None:
    """For an append, `change` is narrowed to the bytes that are removed."""
    if change.kind == "append":
        _remove_appended_range(change)
        return
    if change.source:
        _prepare_destination(change.source)
        shutil.move(change.path, change.source)
    if change.before is None:
        if read_stamp(change.path):
            change.path.unlink()
    elif not change.has_lost_content:
        _restore_content(change)
        _restore_mtime(change)


def _prepare_destination(path: Path) -> None:
    """A directory that has taken the name of a file is removed if it is empty, and is otherwise an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        path.rmdir()


def _restore_content(change: FileChange) -> None:
    """An existing file is written in place, which keeps its owner and its hard links."""
    path, mode = change.path, change.mode or 0
    content = file_changes.get_content(change.id) if change.content is None else change.content
    _prepare_destination(path)
    if stat.S_ISLNK(mode) or path.is_symlink() or not os.access(path, os.W_OK):
        path.unlink(missing_ok=True)
    if stat.S_ISLNK(mode):
        path.symlink_to(os.fsdecode(content))
    elif path.exists():
        path.write_bytes(content)
    else:
        path.touch(0o600)
        path.write_bytes(content)
        path.chmod(stat.S_IMODE(mode))


def _find_conflict(
    change: FileChange, stamps: dict[Path, FileStamp], has_lost_content: bool
) -> tuple[str | None, bool]:
    """Return the conflict of a replace or a move, if any, and whether it can be undone at all."""
    if change.source and stamps[change.path] is None:
        return f"{change.path} is gone", False
    if change.source and stamps[change.source] is not None:
        return f"there is a new file at {change.source}", False
    if change.has_lost_content and not change.source:
        return "its content was over the limit, and was not kept", False
    if not is_same_stamp(stamps[change.path], change.after):
        return "it has changed since", True
    if change.before is None and not change.source and has_lost_content:
        return "it may be the only copy of a file whose content was not kept", False
    return None, True


def _find_append_conflict(change: FileChange, is_unchanged: bool, is_replaced: bool) -> str | None:
    """Later appends do not conflict, as long as the appended bytes are still at their offset."""
    if file_changes.has_interleaved_append(change):
        return "another event appended to it at the same time"
    with suppress(OSError):
        if is_unchanged if is_replaced else hash_range(change.path, change.appended_range) == change.digest:
            return None
    return "the appended bytes have changed since"


def _remove_appended_range(change: FileChange) -> None:
    with change.path.open("rb") as reader, change.path.open("r+b") as writer:
        assert change.after
        change.after[0] -= _count_separator_bytes(reader.fileno(), change.appended_range)
        reader.seek(change.appended_range.stop)
        writer.seek(change.appended_range.start)
        shutil.copyfileobj(reader, writer, limits.MB)
        size = writer.truncate()
    if size == change.appended_range.start:
        _restore_mtime(change) if change.before else change.path.unlink()


def _count_separator_bytes(descriptor: int, appended: range) -> int:
    """Return the length of the range's last line ending, if two other lines would join without it."""
    is_between_lines = appended.start and os.pread(descriptor, 1, appended.stop)
    if not is_between_lines or os.pread(descriptor, 1, appended.start - 1) == b"\n":
        return 0
    ending = os.pread(descriptor, 2, appended.stop - 2)
    return 2 if ending == b"\r\n" and len(appended) > 1 else int(ending.endswith(b"\n"))


def _restore_mtime(change: FileChange) -> None:
    """The change before this one then finds the stamp that it left, and can be undone too."""
    assert change.before
    with suppress(PermissionError):
        os.utime(change.path, ns=(change.before[1], change.before[1]), follow_symlinks=False)
