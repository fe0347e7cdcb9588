"""A named pipe in the home that carries run ids to the worker pool. Opening it fails if it has no reader."""

import os
from pathlib import Path

from bot0_dagster.config import get_settings
from bot0_dagster.orchestration import naming

_RUN_ID_BYTES = 36


def create_pipe() -> int:
    """Return the reader's file descriptor. It is open for writing too, so that it never reads EOF."""
    _get_path().unlink(missing_ok=True)
    os.mkfifo(_get_path(), 0o600)
    return os.open(_get_path(), os.O_RDWR)


def receive_run_id(pipe_fd: int) -> str:
    return os.read(pipe_fd, _RUN_ID_BYTES).decode()


def submit_run(job_name: str, run_id: str) -> bool:
    """Send a run to the worker pool, and return whether the pool has accepted it."""
    # A worker caches each job, and the health job changes with the triggers.
    return job_name != naming.HEALTH_JOB and _write_text(run_id)


def has_reader() -> bool:
    return _write_text("")


def _write_text(text: str) -> bool:
    try:
        with os.fdopen(os.open(_get_path(), os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            os.set_blocking(pipe.fileno(), True)
            pipe.write(text.encode())
    except OSError:
        return False
    return True


def _get_path() -> Path:
    return get_settings().home / "runs.fifo"
