"""The claim loop of one Dagster run: it claims events, and starts an attempt for each."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from uuid import UUID

from bot0_dagster.db import claims, signals
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution.attempt_pool import AttemptPool, get_event_loop
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, StatusTransition

MAX_ATTEMPTS_IN_FLIGHT = 200
# With its core saturated, a process leaves further events to a run on another core. A claim costs the same
# for one event as for many, so the process then waits until half of these attempts have finished.
_MAX_ATTEMPTS_WHEN_SATURATED = 12
_SIGNAL_THROTTLE_SECONDS = 0.05
# A run claims no events after this time, so that it ends and its worker can be replaced.
CLAIMING_SECONDS = 600

CANCELLED = StatusTransition("cancelled", "its run was terminated")
RELEASED = StatusTransition("pending", "its worker shut down", counts_as_attempt=False)


class _CpuMonitor:
    """Samples the CPU time of this process, which the GIL limits to one core."""

    def __init__(self) -> None:
        self._sampled_at, self._cpu_seconds = time.monotonic(), time.process_time()
        self._is_saturated = False

    def is_saturated(self) -> bool:
        if (elapsed := time.monotonic() - self._sampled_at) > 0.5:
            self._is_saturated = time.process_time() - self._cpu_seconds > 0.7 * elapsed
            self._sampled_at, self._cpu_seconds = time.monotonic(), time.process_time()
        return self._is_saturated


class EventConsumer:
    """Processes the events `preferred_ids`, and any other claimable events, until none is left."""

    def __init__(
        self,
        daemon_id: UUID,
        run_id: str,
        preferred_ids: Sequence[UUID],
        on_outcome: Callable[[AttemptOutcome], object],
    ) -> None:
        self._claim_events = partial(claims.claim_events, daemon_id, run_id, preferred_ids)
        self._pool, self._cpu = AttemptPool(on_outcome), _CpuMonitor()
        # The time of the latest wake-up for a signal. It is in the future while one is scheduled.
        self._wakeup_at = 0.0
        self._stop_transition: StatusTransition | None = None

    def stop(self, transition: StatusTransition) -> None:
        """Cancel the running attempts, and apply `transition` to their events. This is thread-safe."""
        self._stop_transition = self._stop_transition or transition
        self._wake_loop()

    async def run(self, linger: float) -> None:
        """Process events until there are none, but for at least `linger` seconds."""
        started_at = time.monotonic()
        with signals.subscribe("events", self._handle_signal):
            while True:
                age = time.monotonic() - started_at
                if not self._stop_transition and age < CLAIMING_SECONDS:
                    await self._start_attempts()
                if self._stop_transition:
                    self._pool.stop(self._stop_transition)
                is_busy = self._pool or self._pool.changed.is_set()
                if not is_busy and (self._stop_transition or age >= linger):
                    break
                await self._pool.wait_for_change(1 if is_busy else min(1, linger - age))
        if self._stop_transition or age >= CLAIMING_SECONDS:
            # Claimable events may remain, for which the inbox must request another run.
            await asyncio.to_thread(signals.send, "events")

    async def _start_attempts(self) -> None:
        max_attempts, min_batch_size = (
            (_MAX_ATTEMPTS_WHEN_SATURATED, _MAX_ATTEMPTS_WHEN_SATURATED // 2)
            if self._cpu.is_saturated()
            else (MAX_ATTEMPTS_IN_FLIGHT, 1)
        )
        if (free_slots := max_attempts - len(self._pool)) >= min_batch_size:
            # During a database outage, running attempts continue. The inbox offers the other events again.
            with suppress(Bot0Error):
                for claim in await asyncio.to_thread(self._claim_events, free_slots):
                    self._pool.start(claim, AttemptResult())

    def _handle_signal(self) -> None:
        """Wake the loop at most once in _SIGNAL_THROTTLE_SECONDS, so that one claim serves many signals."""
        if (delay := self._wakeup_at + _SIGNAL_THROTTLE_SECONDS - time.monotonic()) <= 0:
            self._wakeup_at = time.monotonic()
            self._wake_loop()
        elif delay <= _SIGNAL_THROTTLE_SECONDS:
            self._wakeup_at += _SIGNAL_THROTTLE_SECONDS
            loop = get_event_loop()
            loop.call_soon_threadsafe(loop.call_later, delay, self._pool.changed.set)

    def _wake_loop(self) -> None:
        get_event_loop().call_soon_threadsafe(self._pool.changed.set)
