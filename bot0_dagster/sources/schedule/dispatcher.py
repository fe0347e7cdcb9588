"""Fires the schedule triggers that are due, and records each slot in their poll history."""

from datetime import datetime
from uuid import UUID

from bot0_dagster.db import database, events, polls, schedules, triggers
from bot0_dagster.models.cron import Cron
from bot0_dagster.models.event import EventStatus, NewEvent
from bot0_dagster.models.poll import Poll
from bot0_dagster.models.source import ScheduledSource
from bot0_dagster.models.trigger import Trigger


def fire_due_schedules() -> float | None:
    """Fire each due trigger once. Return the seconds until the next is due, or None if there is none."""
    delays = schedules.get_schedule_delays()
    due_ids = [trigger_id for trigger_id, seconds in delays.items() if seconds <= 0]
    for trigger_id in due_ids:
        with database.transaction():
            _advance_schedule(trigger_id)
    return 0.0 if due_ids else min(delays.values(), default=None)


def build_schedule_event(cron: Cron, slot: datetime) -> NewEvent:
    return NewEvent("schedule", {"schedule": cron.describe(), "scheduled_at": slot.isoformat()})


def _advance_schedule(trigger_id: UUID) -> None:
    trigger, now = triggers.lock_trigger(trigger_id), triggers.get_database_time()
    # It may have been edited since it was listed.
    if not trigger or trigger.type != "schedule" or trigger.status != "active" or trigger.due_at > now:
        return
    policy = trigger.get_source(ScheduledSource).missed
    plan = trigger.cron.plan_catch_up(trigger.due_at, now, policy)
    triggers.set_next_run_time(trigger.id, plan.next_run_at)
    if plan.gap:
        _record_missed_slot(trigger, plan.gap.first, plan.gap.describe(policy), now)
    if not plan.slot:
        return
    if policy != "all" and (status := _get_blocking_status(trigger)):
        _record_missed_slot(trigger, plan.slot, f"Skipped: the last run is still {status}.", now)
        return
    events.insert_events(trigger.id, [build_schedule_event(trigger.cron, plan.slot)], origin="schedule")
    triggers.update_trigger(trigger.id, fire_count=trigger.fire_count + 1, last_fired_at=now)
    poll = Poll(outcome="fired", summary="Fired.", started_at=now, scheduled_at=plan.slot, event_count=1)
    polls.insert_poll(trigger.id, poll)


def _record_missed_slot(trigger: Trigger, slot: datetime, summary: str, now: datetime) -> None:
    polls.insert_poll(trigger.id, Poll(outcome="missed", summary=summary, started_at=now, scheduled_at=slot))


def _get_blocking_status(trigger: Trigger) -> str | None:
    """Return the status of the previous slot's event if it is still queued, and so covers this slot too."""
    statuses: list[EventStatus] = ["pending", "held"]
    if not trigger.file or trigger.file.skip_while_waiting:
        statuses.append("waiting")
    return events.get_last_scheduled_status(trigger.id, statuses)
