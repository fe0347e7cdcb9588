"""Runs maintenance as a child of the code server where there is no supervisor, as under `dagster dev`."""

import atexit
import os
import sys

from bot0_dagster.config import get_settings, read_supervisor_info
from bot0_dagster.system.fork_server import ServerProcess

_MODULE = "bot0_dagster.runtime.maintenance.process"


class UnsupervisedMaintenance:
    def __init__(self) -> None:
        self._process: ServerProcess | None = None

    def ensure_running(self) -> None:
        """Start or restart the child, unless a `bot0 up` runs on this home. It dies with this process."""
        if self._process and self._process.is_running:
            return
        self.stop()
        settings = get_settings()
        if not read_supervisor_info(settings.home):
            self._process = ServerProcess(
                _MODULE, cwd=settings.workspace, env=os.environ, output=sys.stderr.fileno()
            )
            # The embedded Postgres stops when its last user exits, so the child has to exit first.
            atexit.register(self.stop)

    def stop(self) -> None:
        if self._process:
            self._process.close()
            self._process = None
