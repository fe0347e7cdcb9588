"""uvicorn's HTTP protocol, with limits on what an incomplete request can occupy. They cover every route."""

import asyncio
from http import HTTPStatus
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bot0_dagster.common import limits

IDLE_TIMEOUT_SECONDS = 20
MIN_BYTES_PER_SECOND = 8 * limits.KB
MAX_HEADER_BYTES = 64 * limits.KB
MAX_INCOMPLETE_REQUESTS = 1000


class BoundedProtocol(HttpToolsProtocol):
    # The timer of each connection whose request is incomplete, oldest first.
    _timers: ClassVar[dict[BoundedProtocol, asyncio.TimerHandle]] = {}
    _read_deadline = 0.0
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # This also covers blank lines, which cancel uvicorn's keep-alive timeout and begin no request.
        self._start_timer()
        self._header_bytes += len(data)
        extended_deadline = self._read_deadline + len(data) / MIN_BYTES_PER_SECOND
        self._read_deadline = min(extended_deadline, self.loop.time() + IDLE_TIMEOUT_SECONDS)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self._close_connection(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)

    def on_message_begin(self) -> None:
        self._start_timer()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._stop_timer()
        super().on_message_complete()

    def _start_timer(self) -> None:
        if self not in self._timers:
            if len(self._timers) >= MAX_INCOMPLETE_REQUESTS:
                next(iter(self._timers))._close_connection(HTTPStatus.SERVICE_UNAVAILABLE)
            self._read_deadline = self.loop.time() + IDLE_TIMEOUT_SECONDS
            self._check_deadline()

    def _stop_timer(self) -> None:
        if timer := self._timers.pop(self, None):
            timer.cancel()

    def _check_deadline(self) -> None:
        if (remaining_seconds := self._read_deadline - self.loop.time()) > 0:
            self._timers[self] = self.loop.call_later(remaining_seconds, self._check_deadline)
        else:
            self._close_connection(HTTPStatus.REQUEST_TIMEOUT)

    def _close_connection(self, status: HTTPStatus) -> None:
        self._stop_timer()
        if self.transport.get_write_buffer_size():
            # `close` would wait for a peer that does not read.
            return self.transport.abort()
        has_response = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if self.scope and not has_response and not self.transport.is_closing():
            status_line = f"HTTP/1.1 {status.value} {status.phrase}"
            self.transport.write(f"{status_line}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".encode())
        self.transport.close()
