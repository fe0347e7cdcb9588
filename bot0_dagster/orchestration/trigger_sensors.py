"""The sensor of a polled trigger. One tick is one poll."""

import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any
from uuid import UUID

import dagster as dg

from bot0_dagster.common.semaphore import RevocableSemaphore
from bot0_dagster.common.text import format_count
from bot0_dagster.db import served_triggers, triggers
from bot0_dagster.db.served_triggers import PolledTrigger
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.state import State
from bot0_dagster.orchestration import jobs, naming
from bot0_dagster.orchestration.compat import sensor_state
from bot0_dagster.services import dry_runs
from bot0_dagster.services.triggers import parse_trigger_state
from bot0_dagster.sources.polling.engine import poller, scheduler

# A slower poll continues without its tick, which frees the tick's thread for other sensors.
TICK_TIMEOUT_SECONDS = 20
_COMMIT_TIMEOUT_SECONDS = 2
_BURST_WINDOW_SECONDS = 10
_MAX_PREVIEWED_TYPES = 10
# The times of the latest run requests. A run costs several polls, so in a burst only the inbox requests runs.
_request_times: deque[float] = deque(maxlen=3)
# The ticks that wait for their polls. A new tick ends the wait of the oldest, and that poll continues.
_waiting_ticks = RevocableSemaphore(1)


def limit_waiting_ticks(server_thread_count: int) -> None:
    """Reserve some of the code server's threads for the inbox, new ticks and the launch of runs."""
    _waiting_ticks.size = max(server_thread_count - max(server_thread_count // 4, 3), 1)


def build_trigger_sensor(trigger: PolledTrigger) -> dg.SensorDefinition:
    """The sensor depends only on the trigger's id and name. Each tick reads the rest from the row."""

    def evaluate_trigger(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if sensor_state.is_preview(context):
            return _preview_poll(context, trigger.id)
        result = _run_tick(trigger)
        # This only labels the tick. The schedule storage ignores the cursor that a tick writes.
        if state := served_triggers.get_sensor_state(trigger.id):
            context.update_cursor(sensor_state.format_cursor(state))
        return result

    schedule = f"Polls {trigger.name} at {trigger.cron_expression} ({trigger.cron_timezone})."
    return dg.SensorDefinition(
        name=naming.get_sensor_name(trigger.name, trigger.id),
        description=f"{trigger.description} {schedule} The cursor is its state.".strip(),
        evaluation_fn=evaluate_trigger,
        job=jobs.respond,
        minimum_interval_seconds=sensor_state.LOOP_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _run_tick(trigger: PolledTrigger) -> dg.RunRequest | dg.SkipReason:
    try:
        committed = _wait_for_poll(trigger.id)
    except poller.NotPolledError as reason:
        return dg.SkipReason(str(reason))
    if not committed:
        return dg.SkipReason("The poll is still running. The inbox will request a run for its events.")
    poll = committed.poll
    if poll.outcome == "failed":
        raise dg.Failure(f"Poll failed ({poll.error_class}): {poll.summary}")
    if not committed.event_ids or committed.needs_no_run:
        return dg.SkipReason(poll.summary)
    if not committed.offered:
        return dg.SkipReason(f"{poll.summary} The inbox will request the run.")
    _request_times.append(time.monotonic())
    # A tick with a run can show no text but its run key. The event id makes the key unique.
    run_key = f"{poll.summary} First: {committed.event_ids[0]}"
    run_config = jobs.build_run_config(committed.event_ids)
    return dg.RunRequest(run_key, run_config, {naming.TRIGGER_TAG: trigger.name})


def _wait_for_poll(trigger_id: UUID) -> poller.CommittedPoll | None:
    """Start the poll at its due time, and return its result, or None if it outlasts the tick."""
    # Acquired by the poll when it commits, or by the tick when it stops waiting, whichever is first.
    race_lock = threading.Lock()
    with _waiting_ticks.acquire() as revocation:
        delay_seconds = _get_seconds_until_due(trigger_id)
        result = scheduler.start_poll(
            trigger_id, delay_seconds, has_tick=lambda: race_lock.acquire(blocking=False) and not _is_burst()
        )
        futures: list[Future[Any]] = [result, revocation]
        wait(futures, delay_seconds + TICK_TIMEOUT_SECONDS, FIRST_COMPLETED)
    is_committing = not race_lock.acquire(blocking=False)
    return result.result() if wait([result], _COMMIT_TIMEOUT_SECONDS if is_committing else 0).done else None


def _is_burst() -> bool:
    is_full = len(_request_times) == _request_times.maxlen
    return is_full and time.monotonic() - _request_times[0] < _BURST_WINDOW_SECONDS


def _get_seconds_until_due(trigger_id: UUID) -> float:
    state = served_triggers.get_sensor_state(trigger_id)
    return state.due_in + 0.001 if state and 0 < state.due_in <= sensor_state.LEAD_SECONDS + 1 else 0


def _preview_poll(context: dg.SensorEvaluationContext, trigger_id: UUID) -> dg.SkipReason:
    cursor = context.cursor
    context.update_cursor(sensor_state.PREVIEW_CURSOR)
    try:
        if not (trigger := triggers.get_trigger(trigger_id)):
            raise Bot0Error("The trigger has been deleted.")
        if cursor and not cursor.startswith(sensor_state.DIGEST_PREFIX):
            state = State.parse(cursor, "The cursor")
        else:
            state = parse_trigger_state(trigger)
        events = dry_runs.preview_poll(
            trigger, trigger.user_id, state, trigger_id, sandbox_policy=SandboxPolicy.CONFIRMED
        ).events
    except Bot0Error as error:
        raise dg.Failure(str(error)) from None
    if not events:
        return dg.SkipReason("Preview: nothing new.")
    event_types = ", ".join(sorted({event.type for event in events})[:_MAX_PREVIEWED_TYPES])
    return dg.SkipReason(f"Preview: would fire {format_count(len(events), 'event')} ({event_types}).")
