"""Keeps the files of a copied workspace, which have new inodes and often new times, from firing again."""

import filecmp
from contextlib import suppress
from uuid import UUID

from bot0_dagster.db import watched_files
from bot0_dagster.db.watched_files import FileStat
from bot0_dagster.models.stored_paths import decode_path, encode_path
from bot0_dagster.sources.file_watch.tree import has_changed, read_file_stat

_NANOSECONDS_PER_SECOND = 10**9


def adopt_copied_files(trigger_id: UUID, old_workspace: str, new_workspace: str) -> None:
    """Update the checkpoint for each file in `new_workspace` that is the recorded file, or a copy of it."""
    previous, current = watched_files.load_checkpoint(trigger_id, [new_workspace]), {}
    for path in previous:
        with suppress(OSError):
            if (file_stat := read_file_stat(path)) and file_stat.size == previous[path].size:
                current[path] = file_stat
    has_preserved_times = any(
        not has_changed(file_stat, previous[path]) for path, file_stat in current.items()
    )

    def is_unchanged(path: str) -> bool:
        if not has_changed(current[path], previous[path]):
            return True
        original = decode_path(encode_path(path, new_workspace), old_workspace)
        with suppress(OSError):
            if not has_changed(read_file_stat(original), previous[path]):
                return filecmp.cmp(original, path, shallow=False)
        # With no original to compare, a new time is an edit only if the move itself did not set it.
        return not has_preserved_times and not _is_same_file_edited(previous[path], current[path])

    watched_files.save_checkpoint(
        trigger_id, {path: file_stat for path, file_stat in current.items() if is_unchanged(path)}
    )


def _is_same_file_edited(previous: FileStat, current: FileStat) -> bool:
    """An extracted file can reuse the inode of its deleted original, but has a whole-second time."""
    has_same_inode = (previous.inode, previous.device) == (current.inode, current.device)
    return has_same_inode and current.mtime_ns % _NANOSECONDS_PER_SECOND != 0
