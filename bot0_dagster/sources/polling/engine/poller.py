"""Runs one poll: leases the trigger, runs its program with no connection held, and commits once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from bot0_dagster.common.text import format_count
from bot0_dagster.db import daemons, database, events, polls, seen_ids, triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.cron import CatchUpPlan
from bot0_dagster.models.poll import Poll, PollReport, SandboxPolicy
from bot0_dagster.models.response import ExternalResponse
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.polling.engine import connectivity, failure_tracking
from bot0_dagster.sources.polling.engine.detection_runner import (
    DetectionResult,
    get_max_duration,
    run_detection,
)
from bot0_dagster.sources.polling.options import PolledSource

LEASE_MARGIN_SECONDS = 30


class NotPolledError(Bot0Error):
    """The trigger is deleted, paused, on another daemon or not due."""

    code = "not_polled"


class PollInProgressError(NotPolledError):
    """Another poll of the trigger is running."""

    code = "poll_in_progress"
    retryable = True


@dataclass(frozen=True, kw_only=True)
class CommittedPoll:
    poll: Poll
    event_ids: list[UUID] = field(default_factory=list)
    # The events wait for a digest or for an external job.
    needs_no_run: bool = False
    # The caller requests the run for the events. Otherwise the inbox sensor does.
    offered: bool = False

    def build_report(self) -> PollReport:
        return PollReport(**vars(self.poll), fired=bool(self.event_ids), event_ids=self.event_ids)


@dataclass(frozen=True, kw_only=True)
class _Lease:
    id: UUID
    trigger: Trigger
    started_at: datetime
    # None for a poll that a person requested, which does not advance the schedule.
    plan: CatchUpPlan | None

    @property
    def slot(self) -> datetime | None:
        return self.plan.slot if self.plan else None


def poll_trigger(
    trigger_id: UUID, *, scheduled: bool, has_tick: Callable[[], bool] = lambda: False
) -> CommittedPoll:
    """Poll a trigger. `has_tick` returns whether a sensor tick still waits to request the run."""
    connectivity.has_just_resumed()
    lease = _acquire_lease(trigger_id, scheduled)
    trigger, result = lease.trigger, None
    try:
        # The plan has no slot if the missed-slot policy skips all that are due.
        if lease.slot or not scheduled:
            result = run_detection(
                trigger,
                trigger.user_id,
                trigger.state_text,
                scheduled_at=lease.slot,
                sandbox_policy=SandboxPolicy.CONFIRMED,
            )
        offered = has_tick()
        with database.transaction():
            committed = _commit_poll(lease, result, offered)
    except BaseException:
        polls.release_lease(trigger_id, lease.id)
        raise
    return replace(committed, offered=offered)


def _acquire_lease(trigger_id: UUID, scheduled: bool) -> _Lease:
    with database.transaction():
        trigger, now = triggers.lock_trigger(trigger_id), triggers.get_database_time()
        if not trigger:
            raise NotPolledError("The trigger has been deleted.")
        if trigger.target_daemon_id != daemons.get_local_daemon().id:
            raise NotPolledError(f"{trigger.name} has moved to another daemon.")
        if not isinstance(trigger.source, PolledSource):
            raise NotPolledError(
                " ".join([f"Cannot poll {trigger.name}.", *trigger.source.list_warnings(trigger)])
            )
        if trigger.status != "active" and not failure_tracking.is_probing(trigger):
            raise NotPolledError(f"{trigger.name} is {trigger.status}. Run `bot0 resume {trigger.name}`.")
        if trigger.due_at > now and scheduled:
            raise NotPolledError(f"Not due until {trigger.due_at.isoformat()}.")
        lease_id = polls.acquire_lease(trigger_id, get_max_duration(trigger) + LEASE_MARGIN_SECONDS)
        if not lease_id:
            raise PollInProgressError(f"Another poll of {trigger.name} is still running.")
    plan = _plan_schedule(trigger, now) if scheduled else None
    return _Lease(id=lease_id, trigger=trigger, started_at=now, plan=plan)


def _plan_schedule(trigger: Trigger, now: datetime) -> CatchUpPlan:
    if failure_tracking.is_probing(trigger):
        return CatchUpPlan(now, None, trigger.cron.get_next_slot(now))
    return trigger.cron.plan_catch_up(trigger.due_at, now, trigger.get_source(PolledSource).missed)


def _commit_poll(lease: _Lease, result: DetectionResult | None, offered: bool) -> CommittedPoll:
    has_lease = polls.release_lease(lease.trigger.id, lease.id)
    trigger, plan = triggers.get_trigger(lease.trigger.id), lease.plan
    poll = Poll(
        outcome="overtaken",
        summary="Discarded: the trigger was changed while its script ran.",
        started_at=lease.started_at,
        scheduled_at=lease.slot,
    )
    if not (has_lease and trigger and trigger.version == lease.trigger.version):
        return _insert_poll(lease.trigger, poll)
    if plan:
        triggers.set_next_run_time(trigger.id, plan.next_run_at)
        if plan.gap:
            summary = plan.gap.describe(trigger.get_source(PolledSource).missed)
            gap = replace(poll, outcome="missed", summary=summary, scheduled_at=plan.gap.first)
            committed_gap = _insert_poll(trigger, gap)
    if not result:
        return committed_gap
    poll = replace(poll, log=result.log, duration_ms=result.duration_ms)
    if failure := result.failure:
        summary = failure_tracking.record_failure(trigger, result, failure, lease.started_at)
        poll = replace(poll, outcome="failed", summary=summary, error_class=failure.error_class)
        return _insert_poll(trigger, poll)
    return _commit_events(trigger, result, poll, offered)


def _commit_events(trigger: Trigger, result: DetectionResult, poll: Poll, offered: bool) -> CommittedPoll:
    new_events = seen_ids.filter_unseen_events(trigger.id, result.events)
    seen_ids.mark_events_seen(trigger.id, new_events)
    event_ids = events.insert_events(trigger.id, new_events, offered=offered)
    columns = failure_tracking.record_success(trigger, poll.started_at, result.warnings)
    if result.state and result.state.text != trigger.state_text:
        columns["state"] = result.state
    if new_events:
        columns |= {"fire_count": trigger.fire_count + 1, "last_fired_at": poll.started_at}
    triggers.update_trigger(trigger.id, **columns)
    duplicate_count = len(result.events) - len(new_events)
    summary = f"Fired {format_count(len(new_events), 'event')}" if new_events else "Nothing new"
    summary += f" ({duplicate_count:,} already seen)." if duplicate_count else "."
    poll = replace(
        poll,
        outcome="fired" if new_events else "quiet",
        summary=f"{summary} Warning: {result.warnings}" if result.warnings else summary,
        event_count=len(new_events),
        filtered_count=result.filtered_count,
        duplicate_count=duplicate_count,
    )
    return replace(_insert_poll(trigger, poll), event_ids=event_ids)


def _insert_poll(trigger: Trigger, poll: Poll) -> CommittedPoll:
    polls.insert_poll(trigger.id, poll)
    return CommittedPoll(
        poll=poll,
        needs_no_run=bool(trigger.queueing.digest or isinstance(trigger.response, ExternalResponse)),
    )
