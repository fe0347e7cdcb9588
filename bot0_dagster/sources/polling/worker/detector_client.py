"""Runs a detector in a fork of the detector server, which is confined like a script and holds no API key."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from bot0_dagster.config import get_settings
from bot0_dagster.models.poll import PollFailure
from bot0_dagster.sources.polling.browser.render_request import BROWSER_SETTINGS, is_browser_sandboxed
from bot0_dagster.sources.polling.poll_request import PollRequest, ProgramResult, build_timeout_failure
from bot0_dagster.sources.polling.worker.detector_reply import IDLE_TIMEOUT_SECONDS, DetectorReply
from bot0_dagster.system import fork_server, sandbox
from bot0_dagster.system.temporary_directories import create_temporary_directory

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.options import DetectorSource

_DETECTOR_SERVER = "bot0_dagster.sources.polling.worker.detector_server"
_BROWSER_SERVER = "bot0_dagster.sources.polling.browser.chromium"
_SERVER_STARTUP_SECONDS = 10


class _Server(ExitStack):
    """A server process that cannot read `hidden_paths`, and the connections to its idle forks."""

    def __init__(self, module: str, env: Mapping[str, str], hidden_paths: Sequence[Path]) -> None:
        super().__init__()
        directory = self.enter_context(create_temporary_directory())
        self.process = fork_server.ServerProcess(
            module,
            cwd=directory,
            env={**env, **_get_import_path(), "TMPDIR": directory, "PYTHONUTF8": "1"},
            spawn=sandbox.build_spawn_function(hidden_paths, []) if hidden_paths else subprocess.Popen,
        )
        self.enter_context(closing(self.process))
        self._idle_connections: list[tuple[Connection, float]] = []

    def acquire_connection(self) -> Connection:
        """Return a connection to the fork that last finished a poll, or else to a new fork."""
        with suppress(IndexError):
            while True:
                connection, idle_since = self._idle_connections.pop()
                # A connection is readable between polls only if its fork has exited.
                if time.monotonic() - idle_since < IDLE_TIMEOUT_SECONDS / 2 and not connection.poll():
                    return connection
                connection.close()
        return fork_server.open_connection(self.process.control_socket)

    def release_connection(self, connection: Connection) -> None:
        self._idle_connections.append((connection, time.monotonic()))


_shared_servers: dict[tuple[object, ...], _Server] = {}
_shared_servers_lock = threading.Lock()


def run_detector(source: DetectorSource, request: PollRequest) -> ProgramResult:
    hidden_paths = get_settings().list_private_paths(request.cwd)
    # The sandbox lists the readable paths when a process starts, so a new file needs a new process.
    if source.reads_local_files:
        with _Server(_DETECTOR_SERVER, request.inherited_env, hidden_paths) as server:
            return _send_poll(server, source, request, hidden_paths)
    server = _get_shared_server(_DETECTOR_SERVER, request.inherited_env, hidden_paths)
    return _send_poll(server, source, request, hidden_paths)


def _send_poll(
    server: _Server, source: DetectorSource, request: PollRequest, hidden_paths: Sequence[Path]
) -> ProgramResult:
    if source.uses_browser:
        browser_socket = _get_browser_server(request.inherited_env, hidden_paths).process.control_socket
        connection = fork_server.open_connection(server.process.control_socket, browser_socket)
    else:
        connection = server.acquire_connection()
    reply, started = None, time.monotonic()
    try:
        connection.send((source, request))
        if connection.poll(source.timeout_seconds + _SERVER_STARTUP_SECONDS):
            reply = DetectorReply.from_bytes(connection.recv_bytes())
    except EOFError, OSError:
        if time.monotonic() - started < source.timeout_seconds:
            message = "The detector's process died."
            return ProgramResult(failure=PollFailure(error_class="transient", message=message))
    finally:
        # A fork that holds the browser's socket serves no other trigger.
        if reply and reply.is_reusable and not source.uses_browser:
            server.release_connection(connection)
        else:
            connection.close()
    if not reply:
        return ProgramResult(failure=build_timeout_failure(source.timeout_seconds))
    return ProgramResult(
        stdout=reply.stdout.encode(),
        stderr=reply.log.encode(errors="replace"),
        failure=reply.failure,
        filtered_count=reply.filtered_count,
    )


def _get_browser_server(env: Mapping[str, str], hidden_paths: Sequence[Path]) -> _Server:
    """Chromium's own sandbox is the stronger one, and cannot always start inside ours."""
    browser_env = get_settings().get_variables(BROWSER_SETTINGS)
    hidden_paths = [] if is_browser_sandboxed(browser_env) else hidden_paths
    return _get_shared_server(_BROWSER_SERVER, {**env, **browser_env}, hidden_paths)


def _get_shared_server(module: str, env: Mapping[str, str], hidden_paths: Sequence[Path]) -> _Server:
    key = module, *env.items(), *hidden_paths
    with _shared_servers_lock:
        if key in _shared_servers and not _shared_servers[key].process.is_running:
            _shared_servers.pop(key).close()
        if key not in _shared_servers:
            _shared_servers[key] = _Server(module, env, hidden_paths)
        return _shared_servers[key]


def _get_import_path() -> dict[str, str]:
    """Return this process's PYTHONPATH, so that a server finds the same plugins."""
    directories = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    import_path = os.pathsep.join(str(Path(directory).absolute()) for directory in directories)
    return {"PYTHONPATH": import_path} if import_path else {}
