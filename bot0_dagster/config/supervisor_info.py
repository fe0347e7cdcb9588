"""The files in the home through which a running `bot0 up` describes itself to other processes."""

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

INFO_FILE = "up.json"
# The supervisor holds an exclusive lock on it. Without that lock, the other files are stale.
LOCK_FILE = "up.lock"
SNAPSHOT_FILE = "settings.json"


@dataclass(frozen=True, kw_only=True)
class SupervisorInfo:
    pid: int
    workspace: str
    ready: bool
    gateway_url: str
    # The files to which its stdout goes. They contain the login link.
    output_files: list[str]


@dataclass(frozen=True, kw_only=True)
class SettingsSnapshot:
    """The values of `.env` that the supervisor has accepted, for the processes that start while it runs."""

    workspace: str
    dotenv: dict[str, str] = field(repr=False)
    # The name, value and message of each.
    rejections: list[tuple[str, str, str]] = field(repr=False)


def read_supervisor_info(home: Path) -> SupervisorInfo | None:
    """Return the description of the `bot0 up` that runs on `home`, or None if there is none."""
    with suppress(OSError, TypeError, ValueError), (home / LOCK_FILE).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return SupervisorInfo(**json.loads((home / INFO_FILE).read_text()))
    return None


def write_supervisor_info(home: Path, info: SupervisorInfo) -> None:
    _write_private_file(home / INFO_FILE, info)


def read_snapshot(home: Path, workspace: Path) -> SettingsSnapshot | None:
    """Return the snapshot of the `bot0 up` that runs on `home` and `workspace`, or None if there is none."""
    with suppress(OSError, ValueError):
        snapshot = SettingsSnapshot(**json.loads((home / SNAPSHOT_FILE).read_text()))
        if snapshot.workspace == str(workspace) and read_supervisor_info(home):
            return snapshot
    return None


def write_snapshot(home: Path, snapshot: SettingsSnapshot) -> None:
    _write_private_file(home / SNAPSHOT_FILE, snapshot)


def _write_private_file(path: Path, content: SupervisorInfo | SettingsSnapshot) -> None:
    """Replace `path` atomically. Only this account may read it, since a snapshot contains secrets."""
    temporary_path = path.with_name(f"{path.name}.new")
    with open(temporary_path, "w", opener=partial(os.open, mode=0o600)) as file:
        json.dump(asdict(content), file)
    temporary_path.replace(path)
