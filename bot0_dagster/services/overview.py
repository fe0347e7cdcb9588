"""The data of the console's pages. Each query is bounded, however long a trigger's history is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from bot0_dagster.agent import budget
from bot0_dagster.db import attempts, overview, polls, users
from bot0_dagster.models.attempt import Attempt
from bot0_dagster.models.overview import EventDetails, EventPreview, Health, TriggerListItem
from bot0_dagster.models.poll import Poll
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services.events import find_event

PAGE_SIZE = 100
_EVENT_COUNT = 25
_POLL_COUNT = 100
_ATTEMPT_COUNT = 10


@dataclass(frozen=True, kw_only=True)
class TimelineEntry:
    """Either an event, or the latest of `poll_count` consecutive polls that have the same summary."""

    timestamp: datetime
    event: EventPreview | None = None
    poll: Poll | None = None
    poll_count: int = 1


@dataclass(frozen=True, kw_only=True)
class TriggerOverview:
    health: Health
    # Newest first.
    timeline: list[TimelineEntry]
    # The `before_seq` of the next page, if there are older events.
    older_seq: int | None


@dataclass(frozen=True, kw_only=True)
class EventOverview:
    event: EventDetails
    # Newest first.
    attempts: list[Attempt]


def list_trigger_page(principal: Principal, search: str, offset: int) -> list[TriggerListItem]:
    user_id = users.get_current_user_id(principal)
    return overview.list_trigger_page(user_id, search.strip(), offset, PAGE_SIZE, budget.get_budget_day())


def get_trigger_overview(trigger: Trigger, before_seq: int) -> TriggerOverview:
    """Return the latest activity, or if `before_seq` is not 0, the events before that sequence number."""
    events = overview.list_event_previews(trigger.id, _EVENT_COUNT + 1, before_seq)
    recent_polls = [] if before_seq else polls.list_recent_polls(trigger.id, _POLL_COUNT)
    older_seq = None
    if len(events) > _EVENT_COUNT:
        events.pop()
        older_seq = events[-1].seq
        recent_polls = [poll for poll in recent_polls if poll.started_at > events[-1].created_at]
    return TriggerOverview(
        health=overview.get_trigger_health(trigger.id).health,
        timeline=list(_build_timeline(recent_polls, events)),
        older_seq=older_seq,
    )


def get_event_overview(principal: Principal, event_id: str) -> EventOverview:
    event = overview.get_event_details(find_event(principal, event_id).id)
    return EventOverview(
        event=event, attempts=attempts.list_attempts("event_id", event.id, _ATTEMPT_COUNT)[::-1]
    )


def _build_timeline(recent_polls: list[Poll], events: list[EventPreview]) -> Iterator[TimelineEntry]:
    """A poll that fired is omitted, since its events represent it."""
    entries = [TimelineEntry(timestamp=p.started_at, poll=p) for p in recent_polls if p.outcome != "fired"]
    entries += [TimelineEntry(timestamp=event.created_at, event=event) for event in events]
    entries.sort(key=lambda entry: entry.timestamp, reverse=True)
    for _, (latest, *earlier) in groupby(
        entries, lambda entry: entry.poll.summary if entry.poll else entry.event
    ):
        yield replace(latest, poll_count=len(earlier) + 1)
