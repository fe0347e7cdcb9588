"""One change that an agent made to a file, with what is needed to undo it."""

import hashlib
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from uuid import UUID, uuid7

from bot0_dagster.common import limits

# A file's size and mtime_ns, or None where there is no file.
FileStamp = list[int] | None


@dataclass
class FileChange:
    """`before` and `after` describe `path`. A `replace` may also create or delete it."""

    kind: Literal["replace", "append", "move"]
    path: Path
    before: FileStamp
    after: FileStamp
    # Where a move took the file from.
    source: Path | None = None
    # The size of the previous content, if that was kept. A stored change loads `content` on demand.
    kept_bytes: int | None = None
    content: bytes | None = None
    mode: int | None = None
    # The SHA-256 of what an append added.
    digest: bytes | None = None
    id: UUID = field(default_factory=uuid7)

    @property
    def paths(self) -> list[Path]:
        return [self.path, self.source] if self.source else [self.path]

    @property
    def has_lost_content(self) -> bool:
        return self.kind != "append" and self.before is not None and self.kept_bytes is None

    @property
    def appended_range(self) -> range:
        return range(self.before[0] if self.before else 0, self.after[0] if self.after else 0)


def read_stamp(path: Path) -> FileStamp:
    """A symbolic link counts as a file, whose content is its target's name."""
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return None
    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    return [status.st_size, status.st_mtime_ns] if is_file else None


def read_content(path: Path) -> bytes:
    return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()


def is_same_stamp(first: FileStamp, second: FileStamp) -> bool:
    """A watch moves the time of its agent's own writes back by a nanosecond."""
    return first[0] == second[0] and abs(first[1] - second[1]) < 1000 if first and second else first == second


def hash_range(path: Path, byte_range: range) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(byte_range.start)
        for offset in byte_range[:: limits.MB]:
            digest.update(file.read(min(limits.MB, byte_range.stop - offset)))
    return digest.digest()
