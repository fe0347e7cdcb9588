"""Servers that import their modules once and fork for each client, so that the forks share time and memory.

A client opens a connection by passing one end of a socket pair over the control socket, which is the
server's stdin. No socket has an address, so no other process can connect. `multiprocessing`'s fork server
listens in /tmp, where a cleaner may delete its socket.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO

from bot0_dagster.system.subprocesses import ProcessGroup, SpawnFunction

type ConnectionHandler = Callable[[Connection, list[socket.socket]], object]
# Called with a child's pid and exit code.
type ExitHandler = Callable[[int, int], object]

_MAX_SOCKETS_PER_CONNECTION = 2


class ServerProcess:
    """Runs `python -m module` with a control socket as its stdin. The process dies with this one."""

    def __init__(
        self,
        module: str,
        *,
        cwd: Path | str,
        env: Mapping[str, str],
        spawn: SpawnFunction = subprocess.Popen,
        output: IO[bytes] | int = subprocess.DEVNULL,
    ) -> None:
        self._group = ProcessGroup()
        self.control_socket, server_end = socket.socketpair()
        with server_end:
            try:
                self._process = spawn(
                    [sys.executable, "-uP", "-m", module],
                    cwd=cwd,
                    env=env,
                    stdin=server_end.fileno(),
                    stdout=output,
                    stderr=output,
                    process_group=self._group.id,
                )
            except BaseException:
                self._group.kill()
                self.control_socket.close()
                raise

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        """Kill the server, and each fork that is still in its process group."""
        self._group.kill()
        self._process.wait()
        self.control_socket.close()


def open_connection(control_socket: socket.socket, *other_sockets: socket.socket) -> Connection:
    """Connect to the server behind `control_socket`, and pass it copies of `other_sockets`."""
    client_end, server_end = socket.socketpair()
    with client_end, server_end:
        socket.send_fds(control_socket, [b"."], [each.fileno() for each in (server_end, *other_sockets)])
        return Connection(client_end.detach())


def accept_connections() -> Iterator[tuple[Connection, list[socket.socket]]]:
    """In a server, yield each connection with its other sockets, until the control socket closes."""
    with socket.socket(fileno=0) as control_socket:
        while descriptors := socket.recv_fds(control_socket, 1, _MAX_SOCKETS_PER_CONNECTION)[1]:
            yield Connection(descriptors[0]), [socket.socket(fileno=other) for other in descriptors[1:]]


def serve_forks(handler: ConnectionHandler, on_exit: ExitHandler | None = None) -> None:
    """In a server, call `handler` in a new fork for each connection."""
    freeze_heap()
    install_child_reaper(on_exit)
    for connection, other_sockets in accept_connections():
        fork_process(partial(handler, connection, other_sockets))
        connection.close()
        for other_socket in other_sockets:
            other_socket.close()


def freeze_heap() -> None:
    """Exempt the existing objects from garbage collection, which would copy their pages in each fork."""
    gc.freeze()
    gc.enable()


def fork_process(main: Callable[[], object]) -> int:
    """Call `main` in a child with no stdin, and return its pid. This process must have no threads.

    The child exits without running the parent's `atexit` functions or `finally` blocks.
    """
    if pid := os.fork():
        return pid
    exit_code = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with Path(os.devnull).open("rb") as null_device:
            os.dup2(null_device.fileno(), 0)
        main()
        exit_code = 0
    except BaseException as error:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            exit_code = error.code or 0
        else:
            traceback.print_exc()
    finally:
        os._exit(exit_code)


def install_child_reaper(on_exit: ExitHandler | None = None) -> None:
    """Reap each child of this process as soon as it exits."""

    def reap_children(*_: object) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if on_exit:
                    on_exit(child[0], os.waitstatus_to_exitcode(child[1]))

    signal.signal(signal.SIGCHLD, reap_children)
