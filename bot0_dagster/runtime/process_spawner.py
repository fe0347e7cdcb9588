"""Forks the supervised processes from one that has imported Dagster, to share its memory and import time."""

import gc
import os
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from bot0_dagster.system import fork_server

PRELOADED_MODULES = (
    "bot0_dagster.definitions",
    "bot0_dagster.orchestration.compat.commands",
    "bot0_dagster.orchestration.storage",
    "bot0_dagster.runtime.maintenance.process",
    "upath",
)
# Without these, setproctitle overwrites the environment, and macOS aborts the forks.
_SERVER_VARIABLES = {"SPT_NOENV": "1", "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}
_EXIT_TIMEOUT_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class SpawnRequest:
    name: str
    # As `module:function`.
    entry_point: str
    # Become `sys.argv[1:]`.
    arguments: Sequence[str]
    log_path: Path
    group_id: int


class ProcessSpawner:
    """The client of the fork server. If the server dies, its forks continue, and a new one replaces it.

    The server writes to the control socket: None when it is ready, and then each fork's pid and exit code.
    """

    _is_ready: bool

    def __init__(self, cwd: Path, env: Mapping[str, str], log_path: Path) -> None:
        self._cwd, self._env, self.log_path = cwd, {**os.environ, **env, **_SERVER_VARIABLES}, log_path
        self.crash_count = 0
        self._start_server()

    def ensure_ready(self) -> bool:
        """Restart the server if it has died, and return whether it has finished its imports."""
        if not self._server.is_running:
            self.close()
            self.crash_count += 1
            self._start_server()
        with suppress(EOFError, OSError):
            self._is_ready = self._is_ready or (self._reports.poll() and self._reports.recv() is None)
        return self._is_ready

    def spawn(self, request: SpawnRequest) -> psutil.Process | None:
        """Return the new process, or None if it or the server has already died."""
        with (
            suppress(EOFError, OSError, psutil.NoSuchProcess),
            fork_server.open_connection(self._server.control_socket) as connection,
        ):
            connection.send(request)
            pid = connection.recv()
            self._exit_codes[pid] = None
            return psutil.Process(pid)
        return None

    def wait_for_exit(self, pid: int) -> int | None:
        """Return the exit code of a killed process, or None if an earlier server forked it."""
        with suppress(EOFError, OSError):
            while self._exit_codes.get(pid, 0) is None and self._reports.poll(_EXIT_TIMEOUT_SECONDS):
                exited_pid, exit_code = self._reports.recv()
                self._exit_codes[exited_pid] = exit_code
        return self._exit_codes.pop(pid, None)

    def close(self) -> None:
        self._server.close()
        self._reports.close()

    def _start_server(self) -> None:
        with self.log_path.open("ab") as log:
            self._server = fork_server.ServerProcess(__name__, cwd=self._cwd, env=self._env, output=log)
        self._reports = Connection(os.dup(self._server.control_socket.fileno()))
        self._is_ready = False
        # For each fork of this server. None until it exits.
        self._exit_codes: dict[int, int | None] = {}


def set_process_title(title: str) -> None:
    """Do nothing on macOS, where setproctitle calls CoreFoundation, which crashes in a forked process."""
    if sys.platform != "darwin":
        from setproctitle import setproctitle

        setproctitle(title)


def _serve_requests() -> None:
    gc.disable()
    for module in PRELOADED_MODULES:
        import_module(module)
    # On stdin, which `fork_process` replaces in each fork.
    reports = Connection(0)
    reports.send(None)
    fork_server.serve_forks(
        lambda connection, _: _run_request(connection), on_exit=lambda *report: reports.send(report)
    )


def _run_request(connection: Connection) -> None:
    with connection:
        request: SpawnRequest = connection.recv()
        os.setpgid(0, request.group_id)
        connection.send(os.getpid())
    set_process_title(f"bot0: {request.name}")
    for name in _SERVER_VARIABLES:
        del os.environ[name]
    with request.log_path.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    sys.argv = [request.entry_point, *request.arguments]
    pkgutil.resolve_name(request.entry_point)()


if __name__ == "__main__":
    _serve_requests()
