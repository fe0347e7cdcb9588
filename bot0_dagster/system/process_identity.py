"""Identifies this home and its processes, so that a process's leases can be released as soon as it dies."""

import os
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from filelock import FileLock

from bot0_dagster.config import get_settings


def get_device_id() -> str:
    """Return the random id of this home, creating it on first use. Host names are not unique."""
    path = get_settings().home / "device-id"
    if not path.exists():
        with FileLock(get_settings().ensure_directory() / "device-id.lock"):
            if not path.exists():
                set_device_id(uuid.uuid4().hex)
    return path.read_text().strip()


def set_device_id(value: str) -> None:
    temporary_path = get_settings().ensure_directory() / "device-id.new"
    temporary_path.write_text(value)
    temporary_path.replace(temporary_path.with_suffix(""))


def get_current_process_key() -> str:
    return get_process_key(os.getpid())


def get_process_key(pid: int) -> str:
    return f"{pid} {_get_start_time(pid)} {get_machine_key()}"


def is_process_dead(process_key: str) -> bool:
    """Return True only for an exited process of this home. The state of any other process is unknown."""
    pid, start_time, machine_key = process_key.split(" ", 2)
    return machine_key == get_machine_key() and _get_start_time(int(pid)) != start_time


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@cache
def get_machine_key() -> str:
    # Containers may share a home without sharing process ids.
    namespace = Path("/proc/self/ns/pid").readlink() if sys.platform == "linux" else ""
    return f"{get_device_id()} {namespace}"


def _get_start_time(pid: int) -> str | None:
    """The start time distinguishes processes with the same pid. Return None if the process is dead."""
    try:
        if not is_alive(process := psutil.Process(pid)):
            return None
        if sys.platform == "linux":
            # Ticks since boot. psutil's value changes when the clock is set.
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
        return str(process.create_time())
    except psutil.Error, OSError:
        return None
