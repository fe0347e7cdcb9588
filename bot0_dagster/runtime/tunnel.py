"""Carries Dagster's gRPC, which has no authentication, between machines in TLS 1.3 with a pre-shared key.

Dagster ─► a Unix socket for the peer ─► TLS ─► the peer's port ─► its code server's Unix socket
"""

import asyncio
import ssl
import threading
from collections.abc import Awaitable, Coroutine
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

type _Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CONNECT_TIMEOUT_SECONDS = 5
_CHUNK_BYTES = 65536
# The accepting side sends this once it has connected to its code server.
_READY = b"\x01"


class Tunnel:
    """Its event loop runs in a dedicated thread, and its methods block."""

    def __init__(self, key: bytes) -> None:
        self._server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server_context.set_psk_server_callback(lambda _identity: key)
        self._server_context.num_tickets = 0
        # It trusts no certificate authority, so only a server that has the key passes.
        self._client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._client_context.set_psk_client_callback(lambda _hint: ("bot0", key))
        for context in (self._server_context, self._client_context):
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        self._targets: dict[Path, tuple[str, int]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="tunnel", daemon=True).start()

    def expose_socket(self, path: Path, host: str, port: int) -> None:
        """Relay each peer that connects to `host` and `port` with the key to the Unix socket at `path`."""

        async def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await _relay_streams((reader, writer), asyncio.open_unix_connection(path), _READY)

        self._run_coroutine(
            asyncio.start_server(accept_connection, host, port, ssl=self._server_context, keep_alive=True)
        )

    def forward_socket(self, path: Path, host: str, port: int) -> None:
        """Listen on a Unix socket at `path`, and relay its connections to the peer at `host` and `port`."""

        async def accept_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await _relay_streams((reader, writer), self._open_connection(*self._targets[path]))

        is_new = path not in self._targets
        self._targets[path] = host, port
        if is_new:
            self._run_coroutine(asyncio.start_unix_server(accept_connection, path, backlog=1024))

    def is_reachable(self, host: str, port: int) -> bool:
        """Return whether the peer has the same key, and its code server accepts connections."""

        async def check_peer() -> bool:
            with suppress(OSError, EOFError):
                _, writer = await self._open_connection(host, port)
                writer.close()
                return True
            return False

        return self._run_coroutine(check_peer())

    async def _open_connection(self, host: str, port: int) -> _Streams:
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
            reader, writer = await asyncio.open_connection(host, port, ssl=self._client_context)
            try:
                await reader.readexactly(len(_READY))
            except BaseException:
                writer.close()
                raise
        return reader, writer

    def _run_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


async def _relay_streams(client: _Streams, connecting: Awaitable[_Streams], preamble: bytes = b"") -> None:
    client_reader, client_writer = client
    with closing(client_writer), suppress(OSError, EOFError):
        server_reader, server_writer = await connecting
        client_writer.write(preamble)
        upstream, downstream = (client_reader, server_writer), (server_reader, client_writer)
        await asyncio.gather(_copy_stream(*upstream), _copy_stream(*downstream))


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing `writer` also ends the copy in the other direction."""
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            writer.write(chunk)
            await writer.drain()
