"""The files that a watch covers, and their current metadata."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from bot0_dagster.config import get_settings
from bot0_dagster.db.watched_files import FileStat
from bot0_dagster.models.trigger import Definition
from bot0_dagster.sources.file_watch.globs import compile_globs

if TYPE_CHECKING:
    from bot0_dagster.sources.file_watch.options import FileWatchSource

# Fits a value into a Postgres bigint.
_BIGINT_MASK = 2**63 - 1
# What operating systems, office programs and file servers create beside a user's files.
_COMPANION_FILES = (
    *("._*", ".DS_Store", "Icon\r", ".*.icloud"),
    *("Thumbs.db", "ehthumbs.db", "desktop.ini", "*:Zone.Identifier"),
    *("~$*", ".~lock.*#", ".#*", ".fuse_hidden*", ".nfs0*", ".smbdelete*"),
)
_COMPANION_DIRECTORIES = {"__MACOSX", ".AppleDouble", "@eaDir", "$RECYCLE.BIN", ".Trashes", ".fseventsd"}
_COMPANION_NAME = re.compile("|".join(map(fnmatch.translate, _COMPANION_FILES)), re.IGNORECASE)


def read_file_stat(path: str) -> FileStat | None:
    """Return None if `path` is missing or is not a regular file. Raise OSError for any other failure."""
    try:
        result = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    if not stat.S_ISREG(result.st_mode):
        return None
    mask = _BIGINT_MASK
    return FileStat(result.st_size, result.st_mtime_ns & mask, result.st_ino & mask, result.st_dev & mask)


def has_changed(current: FileStat | None, previous: FileStat | None) -> bool:
    """Compare size and modification time. A new inode or device alone, as after a remount, is no change."""
    return (current and current[:2]) != (previous and previous[:2])


def is_empty(file_stat: FileStat | None) -> bool:
    return file_stat is not None and file_stat.size == 0


class WatchedTree:
    def __init__(self, definition: Definition) -> None:
        """`definition` must be that of a watch."""
        self.source = source = cast("FileWatchSource", definition.source)
        self.roots = [path.rstrip("/") or "/" for path in source.watch_paths]
        self._is_recursive = source.watch_recursive
        self._include, self._exclude = (
            compile_globs(source.watch_include),
            compile_globs(source.watch_exclude),
        )
        self._excluded_directories = {glob.rstrip("/") for glob in source.watch_exclude if glob}
        self._included_companions = compile_globs(filter(_is_companion, source.watch_include))
        self._home_prefix = f"{get_settings().home}/"

    def covers(self, path: str) -> bool:
        return bool(self._find_root(path)) and self._matches_filters(path)

    def scan(self, within: Iterable[str] | None = None) -> dict[str, FileStat]:
        """Return the covered files at or under the paths `within`, or all. Skip any that is unreadable."""
        stats = {}
        for start in self.roots if within is None else within:
            is_directory = os.path.isdir(start) and (start in self.roots or not os.path.islink(start))
            if self._find_root(os.path.join(start, "_") if is_directory else start):
                for path in filter(
                    self._matches_filters, self._walk_files(start) if is_directory else [start]
                ):
                    with suppress(OSError):
                        if file_stat := read_file_stat(path):
                            stats[path] = file_stat
        return stats

    def is_unreachable(self, path: str, previous: FileStat) -> bool:
        """Return whether `path` is missing only because its root directory is missing or is not mounted."""
        root = self._find_root(path)
        if not os.path.isdir(os.path.dirname(path) if path == root else root or ""):
            return True
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        return os.stat(path).st_dev & _BIGINT_MASK != previous.device and not os.listdir(path)

    def _find_root(self, path: str) -> str | None:
        for root in self.roots:
            if self._is_recursive:
                is_inside = path.startswith(root.rstrip("/") + "/")
            else:
                is_inside = os.path.dirname(path) == root
            if is_inside or path == root:
                return root
        return None

    def _matches_filters(self, path: str) -> bool:
        if path.startswith(self._home_prefix) or (self._exclude and self._exclude.match(path)):
            return False
        relative_path = path[len(self._find_root(path) or "") :]
        excluded = self._excluded_directories
        if excluded and not excluded.isdisjoint(relative_path.split("/")[:-1]):
            return False
        if _is_companion(relative_path):
            return bool(self._included_companions and self._included_companions.match(path))
        return not self._include or bool(self._include.match(path))

    def _walk_files(self, start: str) -> Iterator[str]:
        directories = [start]
        while directories:
            with suppress(OSError), os.scandir(directories.pop()) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry.path
                    elif self._is_recursive:
                        directories.append(entry.path)


def _is_companion(path: str) -> bool:
    """Return whether a relative `path`, or a glob, names a companion file or one in a companion directory."""
    *directories, name = path.split("/")
    return bool(_COMPANION_NAME.match(name)) or not _COMPANION_DIRECTORIES.isdisjoint(directories)
