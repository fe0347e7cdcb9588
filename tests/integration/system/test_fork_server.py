"""A real fork server."""

import os
import socket
from contextlib import closing

import psutil
import pytest

from bot0_dagster.system import fork_server
from tests.support.deployment import is_alive
from tests.support.waiting import wait_until

SERVER = """
import os, pathlib, sys
from bot0_dagster.system import fork_server

def handle_connection(connection, other_sockets):
    for other_socket in other_sockets:
        other_socket.sendall(b"hello")
    connection.send((os.getpid(), sys.stdin.read()))
    exec(connection.recv())

fork_server.serve_forks(handle_connection, lambda pid, code: pathlib.Path(str(pid)).write_text(str(code)))
"""


@pytest.fixture
def server_process(tmp_path):
    (tmp_path / "example_server.py").write_text(SERVER)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    with closing(fork_server.ServerProcess("example_server", cwd=tmp_path, env=env)) as process:
        yield process


def test_each_connection_gets_a_fork_without_the_control_socket(server_process):
    with (
        fork_server.open_connection(server_process.control_socket) as first,
        fork_server.open_connection(server_process.control_socket) as second,
    ):
        (first_pid, stdin_text), (second_pid, _) = first.recv(), second.recv()
    assert first_pid != second_pid
    assert stdin_text == ""


def test_fork_receives_other_sockets(server_process):
    local_end, remote_end = socket.socketpair()
    with local_end, remote_end, fork_server.open_connection(server_process.control_socket, remote_end):
        assert local_end.recv(5) == b"hello"


@pytest.mark.parametrize(
    ("code", "expected"),
    [("pass", "0"), ("sys.exit(3)", "3"), ("1 / 0", "1"), ("os.kill(os.getpid(), 9)", "-9")],
)
def test_fork_is_reaped_and_its_exit_code_reported(server_process, tmp_path, code, expected):
    with fork_server.open_connection(server_process.control_socket) as connection:
        pid, _ = connection.recv()
        connection.send(code)
    report_path = tmp_path / str(pid)
    assert wait_until(lambda: report_path.exists() and report_path.read_text()) == expected
    assert not psutil.pid_exists(pid)


def test_close_kills_the_server_and_its_forks(server_process):
    with fork_server.open_connection(server_process.control_socket) as connection:
        pid, _ = connection.recv()
        server_process.close()
        wait_until(lambda: not is_alive(pid))
    assert not server_process.is_running
