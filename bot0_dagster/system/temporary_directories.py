"""Temporary directories whose names contain a pid, so that those of a killed process can be deleted."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import psutil

from bot0_dagster.system import process_identity


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"{_get_prefix()}-{os.getpid()}-", ignore_cleanup_errors=True)


def delete_orphaned_directories() -> None:
    for directory in Path(tempfile.gettempdir()).glob(f"{_get_prefix()}-*-*"):
        if (pid := directory.name.split("-")[2]).isdecimal() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(directory, ignore_errors=True)


def _get_prefix() -> str:
    """It is short, since programs create sockets there, whose paths are limited to about 100 bytes."""
    return f"bot0-{hashlib.sha256(process_identity.get_machine_key().encode()).hexdigest()[:6]}"
