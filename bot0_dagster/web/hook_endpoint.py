"""`POST /hooks/NAME`: buffers a delivery, and passes it to the writer for its size."""

import asyncio
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from bot0_dagster.common import limits
from bot0_dagster.errors import DatabaseUnavailableError
from bot0_dagster.sources import intake
from bot0_dagster.sources.webhook import content_encoding
from bot0_dagster.sources.webhook.delivery import (
    CONTENT_ENCODING,
    Delivery,
    DeliveryRefusedError,
    HookResponse,
)
from bot0_dagster.sources.webhook.hook import PATH_PREFIX
from bot0_dagster.web import http_messages
from bot0_dagster.web.batch_writer import BatchWriter, SpooledDelivery
from bot0_dagster.web.http_messages import ExactJsonResponse
from bot0_dagster.web.spool import MEMORY_BYTES_PER_BODY, Body, Spool

# Slack's timeout is 3 s. A larger body gets one more second for each megabyte that its writer has to store.
_RESPONSE_TIMEOUT_SECONDS = 2.5
_VERIFY_TIMEOUT_SECONDS = 30
_SMALL_BODY_BYTES = 256 * limits.KB
# Each size class has its own writer, so that a large body delays no smaller one.
_SIZE_CLASSES = (_SMALL_BODY_BYTES, 2 * limits.MB, limits.BODY_BYTES)
_NOT_STORED_MESSAGE = "The delivery could not be stored. Send it again."


class _Decompressor:
    """A thread that loads one delivery at a time into memory."""

    def __init__(self) -> None:
        self._thread, self._lock = ThreadPoolExecutor(1, "decompressor"), asyncio.Lock()

    async def measure_body(self, measure: Callable[[Delivery], int], delivery: SpooledDelivery) -> int:
        async with self._lock:
            return await asyncio.wrap_future(self._thread.submit(measure, delivery.load_body()))


class HookEndpoint:
    """A bare ASGI app, since a framework's routing would cost more than the rest of a delivery."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._writers = [BatchWriter(is_large=size > _SMALL_BODY_BYTES) for size in _SIZE_CLASSES]
        self._small_decompressor, self._large_decompressor = _Decompressor(), _Decompressor()
        self._failure_times: deque[float] = deque(maxlen=1000)
        # This imports the source classes, which would otherwise count towards the first delivery's timeout.
        intake.list_hook_sources()

    def count_failures(self, window_seconds: float) -> int:
        """Return how many recent deliveries, up to 1,000, got a 503 for lack of time or buffer space."""
        return sum(time.monotonic() - failed_at < window_seconds for failed_at in self._failure_times)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _render_response(await self._handle_request(Request(scope, receive)))
        except DeliveryRefusedError as error:
            response = _render_response(error.to_response())
            # The traceback's frames hold the body, in a reference cycle.
            error.__traceback__ = error.__context__ = None
        except HTTPException as error:
            response = self._record_failure(error)
        except DatabaseUnavailableError, TimeoutError:
            response = self._record_failure(
                HTTPException(503, _NOT_STORED_MESSAGE, http_messages.RETRY_AFTER)
            )
        await response(scope, receive, send)

    def _record_failure(self, error: HTTPException) -> ExactJsonResponse:
        if error.status_code == 503:
            self._failure_times.append(time.monotonic())
        return http_messages.build_error_response(error)

    async def _handle_request(self, request: Request) -> HookResponse:
        if not request.scope["path"].startswith(PATH_PREFIX):
            raise HTTPException(404, "This port serves only hooks.")
        if request.method != "POST":
            raise HTTPException(405, "A hook accepts only POST.", {"Allow": "POST"})
        hook_name = request.scope["path"].removeprefix(PATH_PREFIX).rstrip("/")
        headers = dict(request.headers.items())
        if is_encoded := CONTENT_ENCODING in headers:
            headers[CONTENT_ENCODING] = ",".join(request.headers.getlist(CONTENT_ENCODING))
        if http_messages.check_content_length(request) > MEMORY_BYTES_PER_BODY or is_encoded:
            # An early refusal avoids buffering and decompressing the body. The writer checks again.
            with suppress(DatabaseUnavailableError, TimeoutError):
                async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
                    await asyncio.to_thread(intake.check_hook, hook_name)
        with Body(self._spool) as body:
            await body.receive(request)
            delivery = SpooledDelivery(hook_name, headers, body)
            size = max(body.size, await self._measure_decompressed(delivery) if is_encoded else 0)
            writer = self._writers[bisect_left(_SIZE_CLASSES, size)]
            backlog_bytes = size + (writer.pending_bytes if size > _SMALL_BODY_BYTES else 0)
            async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS + backlog_bytes / limits.MB):
                return await writer.write_delivery(delivery, size)

    async def _measure_decompressed(self, delivery: SpooledDelivery) -> int:
        """A body that expands past the small class is verified first, so that no bomb occupies a writer."""
        async with asyncio.timeout(_VERIFY_TIMEOUT_SECONDS):
            if delivery.body.size <= _SMALL_BODY_BYTES:
                with suppress(content_encoding.TooLargeError):
                    return await self._small_decompressor.measure_body(_measure_small_body, delivery)
            return await self._large_decompressor.measure_body(intake.verify_and_measure, delivery)


def _render_response(response: HookResponse) -> ExactJsonResponse:
    return ExactJsonResponse(response.body, response.status)


def _measure_small_body(delivery: Delivery) -> int:
    codings = delivery.headers[CONTENT_ENCODING]
    try:
        return len(content_encoding.decompress_body(delivery.body, codings, _SMALL_BODY_BYTES))
    except content_encoding.UndecodableError:
        return 0
