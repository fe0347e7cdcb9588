"""The diagnosis of `bot0 why`: the reasons that a trigger has not fired, or has unprocessed events."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from bot0_dagster.common.durations import format_duration, format_relative_time
from bot0_dagster.common.text import format_count
from bot0_dagster.db import outbox, overview, polls, triggers
from bot0_dagster.models.event import HoldReason
from bot0_dagster.models.overview import UnprocessedCount
from bot0_dagster.models.poll import Poll, PollOutcome
from bot0_dagster.models.response import ExternalResponse
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.models.trigger_views import TriggerRecord
from bot0_dagster.services import daemons, failover_blockers, health

Cause = Literal[
    "paused", "failing", "warning", "daemon offline", "held", "waiting", "failed", "pending", "running",
    "filtered", "duplicate", "refused", "missed", "nothing new", "fired",
]  # fmt: skip

_POLL_COUNT = 50
# For this long after a trigger without polls fires, its last finding is `fired`.
_RECENT_FIRE = timedelta(minutes=5)
_HOLD_DESCRIPTIONS: dict[HoldReason | None, str] = {
    "paused": "until it is resumed",
    "no model": "until a model is configured in .env",
    "budget": "until tomorrow, or until its budget is raised",
    "digest": "for its next digest",
    "loop": "because responses kept firing each other's triggers",
}
_SUCCESSFUL_POLL_DESCRIPTIONS: dict[PollOutcome, str] = {
    "seeded": "marked the existing items as seen",
    "quiet": "found nothing new",
    "fired": "fired",
}


@dataclass(frozen=True)
class Finding:
    cause: Cause
    detail: str


def diagnose_trigger(trigger: Trigger) -> list[Finding]:
    """Return the findings, most significant first. The last one describes the trigger's recent activity."""
    record, now = triggers.get_trigger_record(trigger.id), triggers.get_database_time()
    latest_polls = polls.list_recent_polls(trigger.id, _POLL_COUNT)[::-1]
    return [
        *_check_status(trigger, record),
        *_check_daemon(trigger),
        *(_describe_backlog(trigger, count) for count in overview.count_unprocessed_events(trigger.id)),
        *_check_dropped_input(record, latest_polls, now),
        _describe_activity(trigger, latest_polls, now),
    ]


def enqueue_silence_alerts() -> None:
    """Add one alert for each period in which a local trigger has not fired within `expect_within_seconds`."""
    for trigger in overview.list_silent_local_triggers():
        title = f"{trigger.name} has not fired for {format_duration(trigger.expect_within_seconds)}"
        body = f"`bot0 why {trigger.name}` shows the diagnosis."
        key = f"silence of {trigger.id} since {trigger.silent_since}"
        outbox.add_notification(trigger.id, "alert", title, body, once=key)


def _check_status(trigger: Trigger, record: TriggerRecord) -> Iterator[Finding]:
    if trigger.status == "paused":
        yield Finding("paused", "It is paused. Resume it to continue from its stored state.")
    if trigger.status == "disabled":
        yield Finding(
            "paused", "It is disabled: its file is missing or disables it, or Composio disabled it."
        )
    if trigger.consecutive_failures:
        consequence = ", so it paused itself" if trigger.status == "error_paused" else ""
        poll_count = format_count(trigger.consecutive_failures, "poll")
        yield Finding("failing", f"{poll_count} in a row failed{consequence}: {trigger.last_error}")
    elif trigger.last_error:
        yield Finding("failing", f"Its last poll reported: {trigger.last_error}")
    if record.file_error:
        yield Finding("failing", f"Its file does not load, so the previous version runs: {record.file_error}")
    for warning in trigger.source.list_warnings(trigger):
        yield Finding("warning", warning)


def _check_daemon(trigger: Trigger) -> Iterator[Finding]:
    daemon = daemons.find_daemon(trigger.target_daemon_id)
    if not daemon.online:
        detail = f"Its daemon, {daemon.label}, is not running. Start bot0 there."
        has_peers = len(daemons.list_daemons()) > 1
        if has_peers and (blocker := failover_blockers.get_failover_blocker(trigger, daemon.workspace)):
            detail += f" It cannot move to another, because of {blocker}."
        yield Finding("daemon offline", detail)
    elif not daemon.ticking:
        yield Finding("daemon offline", health.NOT_TICKING)


def _describe_backlog(trigger: Trigger, count: UnprocessedCount) -> Finding:
    match count.status:
        case "held" if count.hold_reason in _HOLD_DESCRIPTIONS:
            state = f"held {_HOLD_DESCRIPTIONS[count.hold_reason]}."
        case "held":
            state = f"held, which will continue automatically, because of a {count.reason}"
        case "waiting":
            state = "waiting for your approval or answer."
        case "failed":
            state = f"that failed, and can be replayed: {count.reason}"
        case "pending":
            state = f"waiting for a retry: {count.reason}" if count.reason else _describe_queue(trigger)
        case "running":
            state = "in progress."
    qualifier = "at least " if count.total == overview.MAX_EVENT_COUNT else ""
    return Finding(count.status, f"It has {qualifier}{format_count(count.total, 'event')} {state}")


def _describe_queue(trigger: Trigger) -> str:
    if isinstance(trigger.response, ExternalResponse):
        return "waiting for the trigger_sensor of your own Dagster deployment."
    queueing = trigger.queueing
    if not queueing.rate_count:
        return "in its queue."
    period = format_duration(queueing.rate_seconds)
    return f"in its queue, and a rate limit of {queueing.rate_count} in {period}."


def _check_dropped_input(record: TriggerRecord, latest_polls: list[Poll], now: datetime) -> Iterator[Finding]:
    """A pushed source has totals in `record`. For a polled one, use the latest poll that dropped events."""
    fired_at = record.last_fired_at
    since_fire = [poll for poll in latest_polls if not fired_at or poll.started_at >= fired_at]
    counters: list[TriggerRecord | Poll] = [record, *since_fire]
    if total := next((item.filtered_count for item in counters if item.filtered_count), 0):
        yield Finding("filtered", f"Its filters have dropped {format_count(total, 'event')}.")
    if total := next((item.duplicate_count for item in counters if item.duplicate_count), 0):
        yield Finding("duplicate", f"It has dropped {format_count(total, 'event')} that it had already seen.")
    if (refused_at := record.last_refused_at) and refused_at >= (fired_at or refused_at):
        cause = "its signature was missing, wrong or too old. Check the sender's secret and scheme."
        yield Finding("refused", f"It refused a delivery {format_relative_time(refused_at, now)}: {cause}")
    if missed := next((poll for poll in since_fire if poll.outcome == "missed"), None):
        yield Finding("missed", f"{format_relative_time(missed.started_at, now)}: {missed.summary}")


def _describe_activity(trigger: Trigger, latest_polls: list[Poll], now: datetime) -> Finding:
    sentences = []
    fired_at = trigger.last_fired_at
    successful_polls = (poll for poll in latest_polls if poll.outcome in _SUCCESSFUL_POLL_DESCRIPTIONS)
    if poll := next(successful_polls, None) if trigger.is_polled else None:
        has_fired = poll.outcome == "fired"
        outcome = _SUCCESSFUL_POLL_DESCRIPTIONS[poll.outcome]
        sentences.append(
            f"Its last successful poll, {format_relative_time(poll.started_at, now)}, {outcome}."
        )
    else:
        has_fired = fired_at is not None and now - fired_at < _RECENT_FIRE
    if not fired_at:
        sentences.append("It has not fired yet.")
    elif not (poll and has_fired):
        sentences.append(f"It last fired {format_relative_time(fired_at, now)}.")
    if overview.get_trigger_health(trigger.id).is_silent:
        sentences.append(f"It is expected to fire within {format_duration(trigger.expect_within_seconds)}.")
    if trigger.next_run_at and trigger.status == "active":
        sentences.append(f"It is due {format_relative_time(trigger.next_run_at, now)}.")
    if trigger.source.event_origin == "manual":
        sentences.append("It runs only when started manually.")
    return Finding("fired" if has_fired else "nothing new", " ".join(sentences))
