"""The attempts that are running in this process, and the renewal of their leases."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

import tenacity

from bot0_dagster.common import limits
from bot0_dagster.common.once import once_per_process
from bot0_dagster.db import claims
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import attempt_runner
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, Claim, StatusTransition

# Without the database, an attempt stops before its lease expires, so that two never run for one event.
_MAX_OUTAGE_SECONDS = limits.EVENT_LEASE_SECONDS - 30
_RENEWAL_INTERVAL_SECONDS = 1
_RENEWAL_TIMEOUT_SECONDS = 15

_LEASE_LOST = StatusTransition("pending", "its lease was lost")
_CALLER_STOPPED = StatusTransition("cancelled", "whoever started it has stopped")


@once_per_process
def get_event_loop() -> asyncio.AbstractEventLoop:
    """Return the loop that all runs of a worker share, so that they reuse connections to the model."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="attempts", daemon=True).start()
    return loop


class AttemptPool:
    """The attempts of one run. Each runs until it finishes, the pool is stopped, or its claim is lost."""

    def __init__(self, on_outcome: Callable[[AttemptOutcome], object]) -> None:
        # Set when an attempt's outcome is committed. Others may set it to interrupt `wait_for_change`.
        self.changed = asyncio.Event()
        self._on_outcome = on_outcome
        self._commit_tasks: set[asyncio.Task[None]] = set()
        self._attempts: dict[UUID, tuple[Claim, asyncio.Task[StatusTransition]]] = {}
        self._stop_transition: StatusTransition | None = None
        self._checked_at = self._renewed_at = time.monotonic()

    def __len__(self) -> int:
        return len(self._commit_tasks)

    def start(self, claim: Claim, result: AttemptResult) -> None:
        if not self._commit_tasks:
            self._checked_at = self._renewed_at = time.monotonic()
        attempt = asyncio.create_task(attempt_runner.run_attempt(claim, result, run_claim))
        self._attempts[claim.session_id] = claim, attempt
        commit_task = asyncio.create_task(self._commit_when_done(claim, attempt, result))
        self._commit_tasks.add(commit_task)
        commit_task.add_done_callback(self._remove_task)

    def stop(self, transition: StatusTransition) -> None:
        """Cancel the running attempts, and apply `transition` to their events."""
        if not self._stop_transition:
            self._stop_transition = transition
            for _, attempt in self._attempts.values():
                attempt.cancel()

    async def wait_for_change(self, timeout: float) -> None:
        """Wait until `changed` is set or `timeout` elapses, and then renew the leases if that is due."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.changed.wait()
        self.changed.clear()
        if self._attempts and time.monotonic() - self._checked_at > _RENEWAL_INTERVAL_SECONDS:
            await self._renew_leases()

    async def wait_until_empty(self) -> None:
        while self:
            await self.wait_for_change(_RENEWAL_INTERVAL_SECONDS)

    async def _renew_leases(self) -> None:
        self._checked_at = time.monotonic()
        running = dict(self._attempts)
        try:
            async with asyncio.timeout(_RENEWAL_TIMEOUT_SECONDS):
                valid_ids = await asyncio.to_thread(
                    claims.renew_leases, [claim for claim, _ in running.values()]
                )
            self._renewed_at = self._checked_at
        except Bot0Error, TimeoutError:
            can_retry = time.monotonic() - self._renewed_at < _MAX_OUTAGE_SECONDS - _RENEWAL_TIMEOUT_SECONDS
            valid_ids = set(running) if can_retry else set()
        for attempt_id in running.keys() - valid_ids:
            running[attempt_id][1].cancel()

    async def _commit_when_done(
        self, claim: Claim, attempt: asyncio.Task[StatusTransition], result: AttemptResult
    ) -> None:
        await asyncio.wait([attempt])
        del self._attempts[claim.session_id]
        transition = (self._stop_transition or _LEASE_LOST) if attempt.cancelled() else attempt.result()
        outcome = AttemptOutcome(claim, transition, result)
        # Retrying the commit through a database restart avoids running a finished response again.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Bot0Error) and not self._stop_transition
            ),
            stop=tenacity.stop_before_delay(_MAX_OUTAGE_SECONDS),
            wait=tenacity.wait_fixed(1),
            reraise=True,
        )
        with suppress(Bot0Error):
            if await retrying(asyncio.to_thread, attempt_runner.commit_outcome, outcome):
                self._on_outcome(outcome)

    def _remove_task(self, task: asyncio.Task[None]) -> None:
        self._commit_tasks.discard(task)
        self.changed.set()


async def run_claim(claim: Claim, result: AttemptResult) -> AttemptOutcome | None:
    """Run and commit one attempt outside a Dagster run. Return None if the event was cancelled."""
    outcomes: list[AttemptOutcome] = []
    pool = AttemptPool(outcomes.append)
    pool.start(claim, result)
    try:
        await pool.wait_until_empty()
    finally:
        pool.stop(_CALLER_STOPPED)
        await pool.wait_until_empty()
    return next(iter(outcomes), None)


def run_claim_blocking(claim: Claim, result: AttemptResult) -> AttemptOutcome | None:
    """Call `run_claim` from synchronous code. Ctrl-C cancels the event."""
    finished = threading.Event()

    async def run_and_notify() -> AttemptOutcome | None:
        try:
            return await run_claim(claim, result)
        finally:
            finished.set()

    future = asyncio.run_coroutine_threadsafe(run_and_notify(), get_event_loop())
    try:
        return future.result()
    finally:
        future.cancel()
        finished.wait(_MAX_OUTAGE_SECONDS)
