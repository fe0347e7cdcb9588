"""The entry point of the maintenance process."""

import logging
import threading

from filelock import FileLock

from bot0_dagster.config import get_settings
from bot0_dagster.runtime.maintenance import event_sources, membership, recovery, reporting, retention
from bot0_dagster.system.file_limit import raise_open_file_limit

LOCK_FILE = "maintenance.lock"

_TASK_MODULES = (membership, recovery, event_sources, reporting, retention)


def run_maintenance() -> None:
    """Run every task until the process is killed. A second process on the same home waits for the first."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    raise_open_file_limit()
    with FileLock(get_settings().ensure_directory() / LOCK_FILE).acquire(poll_interval=0.5):
        for module in _TASK_MODULES:
            for task in module.build_tasks():
                task.start()
        threading.Event().wait()


if __name__ == "__main__":
    run_maintenance()
