"""The job that processes events. Its run config contains only ids, and no payloads."""

import asyncio
import math
import queue
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

import dagster as dg

from bot0_dagster.common.text import format_count, truncate_end
from bot0_dagster.db import daemons, events
from bot0_dagster.execution import attempt_pool, consumer
from bot0_dagster.models.event import AttemptOutcome
from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import runs
from bot0_dagster.services.events import retry_run
from bot0_dagster.system import process_identity

# None follows the last outcome.
type _OutcomeQueue = queue.SimpleQueue[AttemptOutcome | None]

MAX_EVENT_IDS = 100
MAX_DETAIL_CHARS = 1000
QUIET_LOGGER_CONFIG = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
# A line in Dagster's log costs as much as an attempt, so further outcomes are only counted.
_MAX_LINES_PER_STATUS = 50
_STATUS_CHECK_SECONDS = 0.5
_HEARTBEAT_SECONDS = 30
_TERMINATED_STATUSES = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


def build_run_config(event_ids: Sequence[UUID], linger_seconds: float = 0) -> dict[str, object]:
    config = {
        "daemon_id": str(daemons.get_local_daemon().id),
        "event_ids": [str(event_id) for event_id in event_ids[:MAX_EVENT_IDS]],
        "linger_seconds": float(linger_seconds),
    }
    return {"ops": {answer_events.name: {"config": config}}, **QUIET_LOGGER_CONFIG}


# Stored run configs name this op.
@dg.op(
    config_schema={
        "event_ids": dg.Field([str], default_value=[], description="Claimed first, if they are pending."),
        "daemon_id": dg.Field(str, default_value="", description="The events' daemon. Default: this home's."),
        "linger_seconds": dg.Field(float, default_value=0.0, description="How long to wait for more events."),
    },
    out=dg.Out(dg.Nothing),
)
def answer_events(context: dg.OpExecutionContext) -> None:
    """Claims the events in `event_ids` and any others that are ready, and runs an attempt for each."""
    config = context.op_config
    event_ids = [UUID(event_id) for event_id in config["event_ids"]]
    daemon_id = UUID(config["daemon_id"]) if config["daemon_id"] else daemons.get_local_daemon().id
    if context.run.parent_run_id:
        retry_run(context.run.parent_run_id)
    outcomes: _OutcomeQueue = queue.SimpleQueue()
    event_consumer = consumer.EventConsumer(daemon_id, context.run.run_id, event_ids, outcomes.put)
    future = asyncio.run_coroutine_threadsafe(
        event_consumer.run(config["linger_seconds"]), attempt_pool.get_event_loop()
    )
    future.add_done_callback(lambda _: outcomes.put(None))
    try:
        status_counts = _collect_outcomes(context, outcomes)
    except BaseException:
        event_consumer.stop(consumer.CANCELLED if _is_terminated(context) else consumer.RELEASED)
        future.result()
        raise
    future.result()
    _log_summary(context, event_ids, status_counts)
    if failure_count := status_counts["failed"]:
        raise dg.Failure(f"{format_count(failure_count, 'event')} failed. Re-executing this run tries again.")


@dg.job(
    name=naming.RESPOND_JOB,
    executor_def=dg.in_process_executor,
    resource_defs={"io_manager": dg.mem_io_manager},
)
def respond() -> None:
    """Responds to events with an agent, a command or a notification."""
    answer_events()


def _collect_outcomes(context: dg.OpExecutionContext, outcomes: _OutcomeQueue) -> Counter[str]:
    """Log each outcome, and return their number by status. Raise if the run is terminated.

    Termination is read from the run's status, so that it works from any machine.
    """
    status_counts: Counter[str] = Counter()
    checked_at, heartbeat_at = time.monotonic(), -math.inf
    while True:
        with suppress(queue.Empty):
            if (outcome := outcomes.get(timeout=_STATUS_CHECK_SECONDS)) is None:
                return status_counts
            status_counts[outcome.transition.status] += 1
            if status_counts[outcome.transition.status] <= _MAX_LINES_PER_STATUS:
                _log_outcome(context, outcome)
        if time.monotonic() - checked_at >= _STATUS_CHECK_SECONDS:
            checked_at = time.monotonic()
            if checked_at - heartbeat_at > _HEARTBEAT_SECONDS:
                with suppress(Exception):
                    runs.record_heartbeat(context, process_identity.get_current_process_key())
                    heartbeat_at = checked_at
            if _is_terminated(context):
                raise dg.DagsterExecutionInterruptedError


def _is_terminated(context: dg.OpExecutionContext) -> bool:
    # Attempts continue through a restart of the database.
    with suppress(Exception):
        run = context.instance.get_run_by_id(context.run.run_id)
        return run is not None and run.status in _TERMINATED_STATUSES
    return False


def _log_outcome(context: dg.OpExecutionContext, outcome: AttemptOutcome) -> None:
    claim, transition = outcome.claim, outcome.transition
    is_retried = transition.status == "pending"
    status = f"will be retried in {transition.retry_in:.0f} s" if is_retried else transition.status
    log_functions = {"completed": context.log.info, "failed": context.log.error}
    log = log_functions.get(transition.status, context.log.warning)
    detail = truncate_end(transition.reason or outcome.result.output, MAX_DETAIL_CHARS)
    with suppress(Exception):
        log(f"{claim.trigger_name}: event {claim.id} {status}: {detail}")


def _log_summary(
    context: dg.OpExecutionContext, event_ids: Sequence[UUID], status_counts: Counter[str]
) -> None:
    if not status_counts:
        for event in events.get_event_statuses(event_ids):
            claimant = f", last claimed by run {event.run_id}" if event.run_id else ""
            context.log.info(f"Nothing to do: event {event.id} is {event.status}{claimant}.")
    elif status_counts.total() > 1:
        totals = (f"{format_count(total, 'event')} {status}" for status, total in status_counts.items())
        context.log.info(", ".join(totals))
