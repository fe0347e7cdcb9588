"""Serves the gateway. It is imported lazily, since most commands that import this module never start it."""

import gc
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from bot0_dagster.config import LOOPBACK, get_settings, read_supervisor_info
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.engine import proxy_access
from bot0_dagster.system.file_limit import raise_open_file_limit
from bot0_dagster.system.ports import create_listener

if TYPE_CHECKING:
    import uvicorn


def serve_gateway() -> None:
    """Serve on BOT0_PORT and BOT0_HOOKS_PORT until SIGINT or SIGTERM."""
    raise_open_file_limit()
    settings = get_settings()
    ports = {"BOT0_PORT": settings.port, "BOT0_HOOKS_PORT": settings.hooks_port}
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(_open_port(settings.host, port, name)) for name, port in ports.items() if port
        ]
        server = _build_server(settings.hooks_port)
        # A full collection of the imported modules would stall every delivery in flight.
        gc.freeze()
        with suppress(KeyboardInterrupt):
            server.run(sockets)


@contextmanager
def serve_temporary_proxy() -> Iterator[None]:
    """If `bot0 up` is not running, serve the gateway on a free port, from the first connection to it."""
    if read_supervisor_info(get_settings().home):
        yield
        return
    listener = socket.create_server((LOOPBACK, 0))
    servers: list[uvicorn.Server] = []

    def serve_on_demand() -> None:
        select.select([listener], [], [])
        servers.append(_build_server(None))
        servers[0].run([listener])

    thread = threading.Thread(target=serve_on_demand, daemon=True)
    thread.start()
    token = proxy_access.temporary_proxy_url.set(f"http://{LOOPBACK}:{listener.getsockname()[1]}")
    try:
        yield
    finally:
        proxy_access.temporary_proxy_url.reset(token)
        # An event loop that still runs native code while the interpreter exits can crash it.
        for server in servers:
            server.should_exit = True
            thread.join(5)


def _open_port(host: str, port: int, variable_name: str) -> socket.socket:
    try:
        return create_listener(host, port)
    except OSError as error:
        raise Bot0Error(f"Cannot listen: {error.strerror}. Check {variable_name} and BOT0_HOST.") from None


def _build_server(hooks_port: int | None) -> uvicorn.Server:
    import uvicorn

    from bot0_dagster.web import gateway
    from bot0_dagster.web.protocol import BoundedProtocol

    config = uvicorn.Config(
        gateway.build_gateway(hooks_port),
        http=BoundedProtocol,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)
