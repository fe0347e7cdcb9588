"""Stores deliveries from a thread. Those that arrive during one commit share the next."""

import asyncio
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bot0_dagster.common import limits
from bot0_dagster.db import database
from bot0_dagster.sources import intake
from bot0_dagster.sources.webhook.delivery import Delivery, HookResponse
from bot0_dagster.web.spool import Body

_MAX_BATCH_DELIVERIES = 500
# A batch ends with the delivery that reaches this size.
_MAX_BATCH_BYTES = 2 * limits.MB


@dataclass(frozen=True)
class SpooledDelivery:
    hook_name: str
    headers: Mapping[str, str]
    body: Body

    def load_body(self) -> Delivery:
        return Delivery(self.hook_name, self.headers, self.body.read_all())


class BatchWriter:
    """A queue, with a thread and a connection that commit it. Only the current batch is in memory."""

    def __init__(self, is_large: bool) -> None:
        self._is_large = is_large
        self._queue: deque[tuple[SpooledDelivery, int, asyncio.Future[HookResponse]]] = deque()
        self._thread, self._connection = ThreadPoolExecutor(1, "intake"), database.DedicatedConnection()
        self._drain_task: asyncio.Task[None] | None = None
        self.pending_bytes = 0

    async def write_delivery(self, delivery: SpooledDelivery, decompressed_size: int) -> HookResponse:
        future: asyncio.Future[HookResponse] = asyncio.get_running_loop().create_future()
        self._queue.append((delivery, decompressed_size, future))
        if not self._drain_task or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain_queue())
        self.pending_bytes += decompressed_size
        try:
            return await future
        finally:
            self.pending_bytes -= decompressed_size

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._commit_batch()

    async def _commit_batch(self) -> None:
        deliveries: list[Delivery] = []
        futures: list[asyncio.Future[HookResponse]] = []
        batch_bytes = 0
        while self._queue and len(futures) < _MAX_BATCH_DELIVERIES and batch_bytes < _MAX_BATCH_BYTES:
            delivery, size, future = self._queue.popleft()
            # A delivery that has timed out is skipped, since its sender was told to retry.
            if not future.done():
                deliveries.append(delivery.load_body())
                futures.append(future)
                batch_bytes += size
        job = self._thread.submit(intake.store_deliveries, deliveries, self._connection, self._is_large)
        [outcome] = await asyncio.gather(asyncio.wrap_future(job), return_exceptions=True)
        for index, future in enumerate(futures):
            if future.done():
                continue
            if isinstance(outcome, BaseException):
                future.set_exception(outcome)
            else:
                future.set_result(outcome[index])
