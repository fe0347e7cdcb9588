"""The sensor that requests a run for each event that no trigger's sensor has requested one for."""

import threading
import time
from collections.abc import Callable
from uuid import UUID

import dagster as dg

from bot0_dagster.db import claims, daemons, signals
from bot0_dagster.orchestration import jobs, naming, run_pipe
from bot0_dagster.orchestration.compat.sensor_state import LEAD_SECONDS, LOOP_SECONDS, is_preview

# A tick with no event ends this long before an iteration of the daemon's loop, which starts the next tick.
_TICK_OVERHEAD_SECONDS = 0.3
_MAX_LOOPS_PER_TICK = 9
# The longest wait without a signal.
_POLL_INTERVAL_SECONDS = 1


def build_inbox_sensor(on_tick: Callable[[], None]) -> dg.SensorDefinition:
    def evaluate_inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if is_preview(context):
            return dg.SkipReason("Preview: the inbox requests a run whenever an event is pending.")
        daemons.record_tick()
        on_tick()
        # A waiting tick delays the shutdown of `dagster dev`, which has no worker pool.
        loop_count = _MAX_LOOPS_PER_TICK if run_pipe.has_reader() else 1
        if not (event_ids := _wait_for_events(loop_count * LOOP_SECONDS - _TICK_OVERHEAD_SECONDS)):
            return dg.SkipReason("No event is pending.")
        # The run lingers until the next tick, and claims the events that arrive in between.
        return dg.RunRequest(run_config=jobs.build_run_config(event_ids, linger_seconds=LEAD_SECONDS))

    return dg.SensorDefinition(
        name=naming.INBOX_SENSOR,
        description="Requests a run for any event without one, such as a delivery, a retry or a replay.",
        evaluation_fn=evaluate_inbox,
        job=jobs.respond,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _wait_for_events(timeout: float) -> list[UUID]:
    deadline = time.monotonic() + timeout
    signalled = threading.Event()
    with signals.subscribe("events", signalled.set):
        while not (event_ids := claims.offer_events(daemons.get_local_daemon().id, jobs.MAX_EVENT_IDS)):
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                break
            signalled.wait(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
            signalled.clear()
    return event_ids
