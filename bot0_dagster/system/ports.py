"""Listening sockets."""

import socket

from bot0_dagster.config import LOOPBACK


def create_listener(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def find_free_port() -> int:
    with create_listener(LOOPBACK, 0) as probe:
        return int(probe.getsockname()[1])
