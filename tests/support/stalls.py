"""Sources and senders that stall, on loopback."""

import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.support.in_process import store_trigger
from tests.support.servers import Server

QUIET_SCRIPT = """echo '{"fired": false}'"""
EVERY_5_SECONDS = "@every 5s"


@contextmanager
def serve_hanging_pages():
    """Yield a server that accepts requests to `/` and sends no response until the block ends."""
    released = threading.Event()
    with Server() as server:
        server.routes["/"] = lambda _: released.wait(600) and (503, {}, {})
        try:
            yield server
        finally:
            released.set()


def store_page_triggers(url, trigger_count, **options):
    for index in range(trigger_count):
        detector = {"kind": "page", "url": f"{url}/?page={index}"}
        store_trigger(f"hanging-{index}", script="", script_name="", detector=detector, **options)


def make_page_triggers_due(deployment):
    deployment.run_sql(
        """UPDATE ctx0_schedules SET next_run_at = now()
           WHERE id IN (SELECT schedule_id FROM ctx0_triggers WHERE starts_with(name, 'hanging-'))"""
    )


@contextmanager
def stall_requests(port, path, connection_count=1, *, declared_bytes=300_000, sent_bytes=1, headers=""):
    """Yield connections that have each sent the start of a POST body."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}Content-Length: {declared_bytes}\r\n\r\n"
    with ExitStack() as stack:
        connections = []
        for _ in range(connection_count):
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
            connections[-1].sendall(head.encode() + b"x" * sent_bytes)
        yield connections


def get_gateway_peak_megabytes():
    """Return the peak resident memory of the `bot0 gateway` that this process started. Linux only."""
    [gateway] = [child for child in psutil.Process().children() if child.cmdline()[-1:] == ["gateway"]]
    status = Path(f"/proc/{gateway.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
