"""Buffers request bodies on disk, so that a slow sender holds little memory and no lock."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bot0_dagster.common import limits
from bot0_dagster.web import http_messages

MEMORY_BYTES_PER_BODY = 64 * limits.KB
MAX_TOTAL_BYTES = 1024 * limits.MB
STALLED_SECONDS = 5
_CHUNK_BYTES = 256 * limits.KB


class Spool:
    """The bodies of one gateway. Past `max_total_bytes`, it evicts incomplete ones."""

    def __init__(self, directory: Path, max_total_bytes: int = MAX_TOTAL_BYTES) -> None:
        self.directory, self._max_total_bytes = str(directory), max_total_bytes
        self.total_bytes = 0
        self.incomplete: set[Body] = set()

    def count_stalled_bodies(self) -> int:
        return sum(time.monotonic() - body.received_at > STALLED_SECONDS for body in self.incomplete)

    def enforce_limit(self) -> None:
        """Evict by size times age, so that a new or small body outlasts those that stalled or trickle."""
        while self.total_bytes > self._max_total_bytes and self.incomplete:
            now = time.monotonic()
            max(self.incomplete, key=lambda body: body.size * (now - body.started_at)).evict()

    async def call_app(
        self, app: ASGIApp, scope: Scope, receive: Receive, send: Send, max_bytes: int
    ) -> None:
        """Call `app`. Its first read of the body returns once the whole body has arrived."""

        async def generate_messages(body: Body) -> AsyncIterator[Message]:
            await body.receive(Request(scope, receive), max_bytes)
            while chunk := body.read_chunk():
                yield {"type": "http.request", "body": chunk, "more_body": True}
            body.close()
            yield {"type": "http.request"}

        with Body(self) as body:
            messages = generate_messages(body)

            async def receive_spooled() -> Message:
                return await anext(messages, None) or await receive()

            await app(scope, receive_spooled, send)


class Body:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES_PER_BODY, dir=spool.directory)  # noqa: SIM115
        self._eviction = asyncio.timeout(None)
        self.size = 0
        self.started_at = self.received_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def receive(self, request: Request, max_bytes: int = limits.BODY_BYTES) -> None:
        http_messages.check_content_length(request, max_bytes)
        self._spool.incomplete.add(self)
        try:
            async with self._eviction:
                async for chunk in request.stream():
                    http_messages.check_size(self.size + len(chunk), max_bytes)
                    self._append(chunk)
            self._file.seek(0)
        except OSError as error:
            cause = error.strerror or "too many bodies are being received"
            raise HTTPException(503, f"Cannot buffer the body: {cause}.", http_messages.RETRY_AFTER) from None
        finally:
            self._spool.incomplete.discard(self)

    def read_all(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def read_chunk(self) -> bytes:
        return self._file.read(_CHUNK_BYTES)

    def evict(self) -> None:
        self._eviction.reschedule(0)
        self.close()

    def close(self) -> None:
        self._spool.incomplete.discard(self)
        self._spool.total_bytes -= self.size
        self.size = 0
        # Closing flushes, which fails on a full disk.
        with suppress(OSError):
            self._file.close()

    def _append(self, chunk: bytes) -> None:
        if not self._file.closed:
            self._file.write(chunk)
            self.size += len(chunk)
            self.received_at = time.monotonic()
            self._spool.total_bytes += len(chunk)
            self._spool.enforce_limit()
        if self._file.closed:
            raise TimeoutError
