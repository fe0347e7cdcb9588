"""The routes for events and their attempts."""

from datetime import date

from bot0_dagster.models.attempt import Attempt
from bot0_dagster.models.event import Event, EventStatus
from bot0_dagster.services import events, undo
from bot0_dagster.web.api.routing import Limit, create_router
from bot0_dagster.web.authentication import CurrentPrincipal

router = create_router()


@router.get("/triggers/{name}/events")
def list_events(
    principal: CurrentPrincipal, name: str, limit: Limit = 100, status: EventStatus | None = None
) -> list[Event]:
    return events.list_events(principal, name, limit, status)


@router.get("/sessions")
def list_sessions(principal: CurrentPrincipal, target: str | None = None, limit: Limit = 20) -> list[Attempt]:
    """`target` is a trigger's name or an event's id."""
    return events.list_attempts(principal, target, limit)


@router.get("/events/{event_id}/images")
def get_images(principal: CurrentPrincipal, event_id: str) -> dict[str, str]:
    """Return the event's images as data URLs, by name."""
    return events.get_event_images(principal, event_id)


@router.post("/events/{target}/replay")
def replay_events(
    principal: CurrentPrincipal,
    target: str,
    afresh: bool = False,
    day: date | None = None,
    everything: bool = False,
) -> events.ReplayResult:
    """`target` is an event's id, or a trigger's name for all its held and failed events."""
    return events.ReplayResult(replayed=events.replay_events(principal, target, afresh, day, everything))


@router.post("/events/{target}/cancel")
def cancel_events(principal: CurrentPrincipal, target: str) -> events.CancelResult:
    """`target` is an event's id, or a trigger's name for all its unfinished events."""
    return events.CancelResult(cancelled=events.cancel_events(principal, target))


@router.post("/events/{event_id}/undo")
def undo_event(
    principal: CurrentPrincipal, event_id: str, confirm: bool = False, force: bool = False
) -> undo.UndoReport:
    """Restore the files that the event's agent changed. Without `confirm`, only return the steps."""
    plan = undo.plan_event_undo(principal, event_id, force)
    if confirm:
        undo.apply_undo(plan)
    return plan.build_report(is_applied=confirm)
