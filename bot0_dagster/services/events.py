"""The history of events, polls and attempts, and the replay and cancellation of events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from uuid import UUID

from bot0_dagster.common.text import to_storable
from bot0_dagster.db import attempts, events, polls, triggers, users
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.attempt import Attempt
from bot0_dagster.models.event import Event, EventState, EventStatus
from bot0_dagster.models.poll import Poll
from bot0_dagster.models.principal import Principal
from bot0_dagster.services.id_prefix import find_by_id_prefix, is_id_prefix
from bot0_dagster.services.triggers import find_trigger


@dataclass(frozen=True, kw_only=True)
class ReplayResult:
    """The number of events that were queued again."""

    replayed: int


@dataclass(frozen=True, kw_only=True)
class CancelResult:
    """The number of events that were cancelled."""

    cancelled: int


def find_event(principal: Principal, id_prefix: str) -> EventState:
    return find_by_id_prefix("event", id_prefix, partial(events.list_by_id_range, principal))


def list_events(
    principal: Principal,
    name: str,
    limit: int | None,
    status: EventStatus | None = None,
    chars: int | None = None,
) -> list[Event]:
    """Return the latest events of the trigger `name`, oldest first. A payload is truncated to `chars`."""
    return events.list_events(find_trigger(principal, name).id, limit, status, chars)


def get_event_images(principal: Principal, event_id: str) -> dict[str, str]:
    """Return the event's images as data URLs, by name."""
    return events.get_images(find_event(principal, event_id).id)


def list_polls(principal: Principal, name: str, limit: int) -> list[Poll]:
    """Return the latest polls of the trigger `name`, oldest first."""
    return polls.list_recent_polls(find_trigger(principal, name).id, limit)


def list_attempts(principal: Principal, target: str | None, limit: int) -> list[Attempt]:
    """Return the latest attempts of the trigger or event `target`, or by default those of the user."""
    if not target:
        return attempts.list_attempts("user_id", users.get_current_user_id(principal), limit)
    if event := _find_target_event(principal, target):
        return attempts.list_attempts("event_id", event.id, limit)
    return attempts.list_attempts("trigger_id", find_trigger(principal, target).id, limit)


def replay_events(
    principal: Principal,
    target: str,
    from_start: bool = False,
    day: date | None = None,
    include_finished: bool = False,
) -> int:
    """Requeue the event `target`, or the held and failed events of that trigger, and return their number.

    `from_start` discards the agent's checkpoint. `day` restricts a trigger's events to one local date.
    `include_finished` adds completed and cancelled events.
    """
    if day and not 1970 <= day.year < 9000:
        raise Bot0Error("The day must be between the years 1970 and 9000.")
    period = (_get_midnight(day), _get_midnight(day + timedelta(1))) if day else None
    statuses = events.REPLAYABLE_STATUSES
    event_ids = _resolve_target(
        principal,
        target,
        [*statuses, "completed"] if include_finished else statuses,
        lambda trigger_id: events.list_replayable_event_ids(trigger_id, period, include_finished),
    )
    return requeue_events(event_ids, from_start, include_finished)


def retry_run(run_id: str) -> int:
    """Requeue the events that failed in the Dagster run `run_id`, and return their number."""
    return requeue_events(events.list_failed_event_ids(run_id))


def requeue_events(
    event_ids: Sequence[UUID], from_start: bool = False, include_completed: bool = False
) -> int:
    """Requeue `event_ids`, and return their number. Those of a paused trigger are held."""
    replayed_count = events.replay_events(event_ids, from_start, include_completed)
    events.sync_pause_holds()
    return replayed_count


def cancel_events(principal: Principal, target: str) -> int:
    """Cancel the event `target`, or the unfinished events of that trigger, and return their number."""
    event_ids = _resolve_target(principal, target, events.UNFINISHED_STATUSES, events.list_unfinished_ids)
    return events.cancel_events(event_ids)


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, time()).astimezone()


def _resolve_target(
    principal: Principal,
    target: str,
    allowed_statuses: Sequence[EventStatus],
    list_trigger_event_ids: Callable[[UUID], list[UUID]],
) -> list[UUID]:
    if not (event := _find_target_event(principal, target)):
        return list_trigger_event_ids(find_trigger(principal, target).id)
    if event.status not in allowed_statuses:
        raise Bot0Error(
            f"Event {target} is {event.status}, and must be one of: {', '.join(allowed_statuses)}."
        )
    return [event.id]


def _find_target_event(principal: Principal, target: str) -> EventState | None:
    """Return the event whose id starts with `target`, or None if `target` refers to a trigger."""
    if not is_id_prefix(target) or triggers.get_trigger_by_name(principal, to_storable(target).lower()):
        return None
    return find_event(principal, target)
