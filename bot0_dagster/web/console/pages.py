"""The console's pages for triggers, events, notes and daemons. Each route only translates to services."""

from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from bot0_dagster.common import exact_json
from bot0_dagster.orchestration import naming
from bot0_dagster.services import (
    daemons,
    diagnostics,
    events,
    notes,
    overview,
    permission_summary,
    proposals,
    triggers,
    undo,
)
from bot0_dagster.services.trigger_details import list_option_values
from bot0_dagster.web.authentication import CurrentPrincipal
from bot0_dagster.web.console.access import LoginRequiredRoute
from bot0_dagster.web.console.rendering import render_page

router = APIRouter(route_class=LoginRequiredRoute)

Offset = Annotated[int, Query(ge=0, le=10**15)]

# A longer state is shown as stored, since indenting it on each refresh would be slow.
_MAX_INDENTED_STATE_CHARS = 20_000


@router.get("/")
def list_triggers(principal: CurrentPrincipal, request: Request, q: str = "", start: Offset = 0) -> Response:
    return render_page(
        request,
        "triggers",
        items=overview.list_trigger_page(principal, q, start),
        search=q,
        offset=start,
        page_size=overview.PAGE_SIZE,
        is_online=any(daemon.online for daemon in daemons.list_daemons()),
    )


@router.get("/triggers/{name}")
def show_trigger(principal: CurrentPrincipal, request: Request, name: str, before: Offset = 0) -> Response:
    trigger = triggers.find_trigger(principal, name)
    state_text = trigger.state_text
    return render_page(
        request,
        "trigger",
        trigger=trigger,
        overview=overview.get_trigger_overview(trigger, before),
        findings=diagnostics.diagnose_trigger(trigger),
        options=list_option_values(trigger),
        permissions=permission_summary.summarize_permissions(trigger),
        spend=permission_summary.get_spend_today(principal, trigger.name),
        state=exact_json.loads(state_text) if len(state_text) < _MAX_INDENTED_STATE_CHARS else state_text,
        sensor_name=naming.get_sensor_name(trigger.name, trigger.id),
        asset_path="/".join(naming.get_asset_key_path(trigger.id, trigger.name, "response")),
    )


@router.post("/triggers/{name}/dry-run")
def dry_run_trigger(principal: CurrentPrincipal, request: Request, name: str) -> Response:
    trigger = triggers.find_polled_trigger(principal, name)
    result = proposals.summarize_dry_run(triggers.dry_run_trigger(principal, trigger))
    return render_page(request, "dry_run", trigger=trigger, result=result)


@router.post("/triggers/{name}/{action}")
def run_trigger_action(
    principal: CurrentPrincipal,
    name: str,
    action: Literal["pause", "resume", "poll", "reset", "replay", "delete"],
) -> Response:
    find_trigger = triggers.find_polled_trigger if action in ("poll", "reset") else triggers.find_trigger
    trigger = find_trigger(principal, name)
    handlers: dict[str, Callable[[], object]] = {
        "pause": lambda: triggers.pause_trigger(trigger.id),
        "resume": lambda: triggers.resume_trigger(trigger.id),
        "poll": lambda: triggers.poll_trigger(trigger),
        "reset": lambda: triggers.reset_state(trigger.id),
        "replay": lambda: events.replay_events(principal, trigger.name),
        "delete": lambda: triggers.delete_trigger(trigger),
    }
    handlers[action]()
    return RedirectResponse("/" if action == "delete" else f"/triggers/{quote(trigger.name)}", 303)


@router.get("/events/{event_id}")
def show_event(principal: CurrentPrincipal, request: Request, event_id: str) -> Response:
    result = overview.get_event_overview(principal, event_id)
    can_undo = undo.can_undo(result.event.id)
    return render_page(request, "event", event=result.event, attempts=result.attempts, can_undo=can_undo)


@router.get("/events/{event_id}/undo")
def show_undo(principal: CurrentPrincipal, request: Request, event_id: str, force: bool = False) -> Response:
    return render_page(request, "undo", plan=undo.plan_event_undo(principal, event_id, force))


@router.post("/events/{event_id}/undo")
def apply_undo(principal: CurrentPrincipal, event_id: str, digest: str, force: bool = False) -> Response:
    undo.apply_undo(undo.plan_event_undo(principal, event_id, force), shown_digest=digest)
    return RedirectResponse(f"/events/{quote(event_id)}/undo", 303)


@router.post("/events/{event_id}/{action}")
def run_event_action(
    principal: CurrentPrincipal, event_id: str, action: Literal["replay", "cancel"]
) -> Response:
    if action == "replay":
        events.replay_events(principal, event_id)
    else:
        events.cancel_events(principal, event_id)
    return RedirectResponse(f"/events/{quote(event_id)}", 303)


@router.post("/notes/{note_id}/{status}")
def close_note(
    principal: CurrentPrincipal, note_id: str, status: Literal["dismissed", "resolved"]
) -> Response:
    note = notes.close_note(principal, note_id, status)
    return RedirectResponse(f"/triggers/{quote(note.trigger)}", 303)


@router.get("/daemons")
def list_daemons(request: Request) -> Response:
    return render_page(request, "daemons", daemons=daemons.list_daemons())
