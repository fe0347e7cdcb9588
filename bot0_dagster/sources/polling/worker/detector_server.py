"""A program that imports every detector once, and forks to run their polls."""

import io
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from multiprocessing.connection import Connection

from bot0_dagster.common import exact_json
from bot0_dagster.sources import registry
from bot0_dagster.sources.polling.options import DetectorSource
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import build_failure
from bot0_dagster.sources.polling.poll_request import PollRequest
from bot0_dagster.sources.polling.shared import http_client
from bot0_dagster.sources.polling.worker.detector_reply import IDLE_TIMEOUT_SECONDS, DetectorReply
from bot0_dagster.system import fork_server

_MAX_POLLS_PER_FORK = 200


def _preload_detectors() -> None:
    """A failure here is ignored, since it recurs in the poll that needs the module and is reported there."""
    for source_class in registry.list_source_classes():
        for module in source_class.preload_modules if issubclass(source_class, DetectorSource) else ():
            with suppress(Exception):
                import_module(module)
    with suppress(OSError):
        http_client.get_ssl_context()


def _serve_polls(connection: Connection, other_sockets: list[socket.socket]) -> None:
    """A fork's first poll costs several times a later one, so the fork stays while polls keep arriving."""
    browser_socket = next(iter(other_sockets), None)
    for poll_number in range(1, _MAX_POLLS_PER_FORK + 1):
        if not connection.poll(IDLE_TIMEOUT_SECONDS):
            return
        source, request = connection.recv()
        reply = _run_poll(source, request, browser_socket, is_last=poll_number == _MAX_POLLS_PER_FORK)
        connection.send_bytes(reply.to_bytes())
        if not reply.is_reusable:
            return


def _run_poll(
    source: DetectorSource, request: PollRequest, browser_socket: socket.socket | None, *, is_last: bool
) -> DetectorReply:
    # The default action of SIGALRM ends the fork, which its client reports as a timeout.
    signal.setitimer(signal.ITIMER_REAL, source.timeout_seconds)
    context = PollContext(source, exact_json.loads(request.state_text), browser_socket)
    stdout, failure = "", None
    with _set_variables(request.poll_env), redirect_stderr(io.StringIO()) as log, redirect_stdout(log):
        try:
            os.chdir(request.cwd)
            stdout = context.run_detector()
        except Exception as error:
            failure = build_failure(error)
            context.log_message(failure.message)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return DetectorReply(
        stdout=stdout,
        log=log.getvalue(),
        failure=failure,
        filtered_count=context.filtered_count,
        # A thread that outlives its poll, such as a hanging fetch, must not run beside the next one.
        is_reusable=not is_last and threading.active_count() == 1,
    )


@contextmanager
def _set_variables(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


if __name__ == "__main__":
    _preload_detectors()
    fork_server.serve_forks(_serve_polls)
