"""The operations that destroy data, repeat a response or silence a trigger, when a model requests them.

Each is stored as a proposal, with the ids that the person is shown, and runs once it is approved.
"""

from uuid import UUID

from bot0_dagster.common import exact_json
from bot0_dagster.common.text import format_count, truncate_end
from bot0_dagster.db import events as event_rows
from bot0_dagster.db import overview, proposals
from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.improvement_note import NoteStatus
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import ConfirmationRequest, Operation, OperationPlan, OperationResult
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services import events, notes, triggers

_PREVIEW_CHARS = 500
# A cancelled event is left out, since a person cancelled it.
_REPLAYABLE_STATUSES = ("held", "failed")
_NOTE_OPERATIONS: dict[NoteStatus, Operation] = {"resolved": "resolve_note", "dismissed": "dismiss_note"}


def request_pause(principal: Principal, trigger: Trigger) -> OperationResult | ConfirmationRequest:
    if trigger.status == "paused":
        return _report_status(principal, trigger, [])
    return _store_request(principal, "pause", trigger, "it would stop the trigger until it is resumed", {})


def request_resume(principal: Principal, trigger: Trigger) -> OperationResult | ConfirmationRequest:
    """Resume immediately after an auto-pause. Only a person can end a pause that a person started."""
    if trigger.status != "paused":
        return _resume_trigger(principal, trigger)
    held_events = format_count(event_rows.count_by_status(trigger.id).get("held", 0), "held event")
    return _store_request(principal, "resume", trigger, "a person paused it", {"releases": held_events})


def request_delete(principal: Principal, trigger: Trigger) -> ConfirmationRequest:
    triggers.reject_if_file_defined(trigger)
    event_count = sum(event_rows.count_by_status(trigger.id).values())
    effects = {
        "deletes": f"its definition, state, polls and {format_count(event_count, 'event')}",
        "cancels": format_count(triggers.count_unfinished_events(trigger.id), "unfinished event"),
    }
    return _store_request(principal, "delete", trigger, "it cannot be undone", effects)


def request_reset(principal: Principal, trigger: Trigger) -> ConfirmationRequest:
    effects = {
        "discards": "its state, and the ids that it has seen",
        "state": truncate_end(trigger.state_text, _PREVIEW_CHARS),
    }
    return _store_request(
        principal, "reset_state", trigger, "everything that it finds would fire again", effects
    )


def request_trigger_replay(principal: Principal, trigger: Trigger) -> OperationResult | ConfirmationRequest:
    if not (event_ids := event_rows.list_replayable_event_ids(trigger.id, None, include_finished=False)):
        return _replay_events(trigger, [])
    effects = {"queues": format_count(len(event_ids), "held or failed event")}
    return _request_replay(principal, trigger, event_ids, effects)


def request_event_replay(principal: Principal, id_prefix: str) -> ConfirmationRequest:
    event = overview.get_event_details(events.find_event(principal, id_prefix).id)
    if event.status == "cancelled":
        raise Bot0Error("A person cancelled that event, so only a person can replay it.")
    if event.status not in _REPLAYABLE_STATUSES:
        raise Bot0Error(f"Event {id_prefix} is {event.status}, and must be held or failed.")
    effects = {
        "queues": f"the {event.status} event {event.id.hex[:8]}",
        "payload": truncate_end(exact_json.dumps(event.payload), _PREVIEW_CHARS),
    }
    return _request_replay(principal, triggers.find_trigger(principal, event.trigger), [event.id], effects)


def request_note_closure(principal: Principal, id_prefix: str, status: NoteStatus) -> ConfirmationRequest:
    note = notes.find_note(principal, id_prefix)
    trigger = triggers.find_trigger(principal, note.trigger)
    effects = {
        "closes": f"note {note.id[:8]}",
        "error": truncate_end(note.error, _PREVIEW_CHARS),
        "diagnosis": truncate_end(note.diagnosis, _PREVIEW_CHARS),
    }
    plan = OperationPlan(trigger_id=str(trigger.id), note_id=note.id, status=status)
    reason = "it would hide the report of a problem"
    return _store_request(principal, _NOTE_OPERATIONS[status], trigger, reason, effects, plan)


def apply_operation(principal: Principal, operation: str, plan: OperationPlan) -> OperationResult:
    """Run an approved `operation`. A newer trigger with the same name is not affected."""
    if not (trigger := trigger_rows.get_trigger_by_name(principal, plan.trigger_id)):
        raise Bot0Error("The trigger has been deleted since this was asked. Deny the request.")
    match operation:
        case "pause":
            return _report_status(principal, trigger, triggers.pause_trigger(trigger.id))
        case "resume":
            return _resume_trigger(principal, trigger)
        case "delete":
            return OperationResult(
                message=f"Deleted {trigger.name}.", **vars(triggers.delete_trigger(trigger))
            )
        case "reset_state":
            triggers.reset_state(trigger.id)
            return OperationResult(name=trigger.name, message=f"Reset the state of {trigger.name}.")
        case "replay":
            return _replay_events(trigger, [*map(UUID, plan.event_ids)])
    note = notes.close_note(principal, plan.note_id, plan.status)
    return OperationResult(name=trigger.name, message=f"Note {note.id[:8]} is {note.status}.")


def _request_replay(
    principal: Principal, trigger: Trigger, event_ids: list[UUID], effects: dict[str, str]
) -> ConfirmationRequest:
    plan = OperationPlan(trigger_id=str(trigger.id), event_ids=[*map(str, event_ids)])
    return _store_request(
        principal, "replay", trigger, "it could repeat a response's side effects", effects, plan
    )


def _store_request(
    principal: Principal,
    operation: Operation,
    trigger: Trigger,
    reason: str,
    effects: dict[str, str],
    plan: OperationPlan | None = None,
) -> ConfirmationRequest:
    request = proposals.insert_proposal(
        principal,
        trigger_name=trigger.name,
        action=operation,
        reason=reason,
        arguments={"effects": effects},
        plan=plan or OperationPlan(trigger_id=str(trigger.id)),
    )
    return ConfirmationRequest(request=request)


def _resume_trigger(principal: Principal, trigger: Trigger) -> OperationResult:
    triggers.resume_trigger(trigger.id)
    return _report_status(principal, trigger, [])


def _replay_events(trigger: Trigger, event_ids: list[UUID]) -> OperationResult:
    states = event_rows.get_event_statuses(event_ids)
    replayed = events.requeue_events([event.id for event in states if event.status in _REPLAYABLE_STATUSES])
    message = f"Queued {format_count(replayed, 'event')} again."
    return OperationResult(name=trigger.name, message=message, replayed=replayed)


def _report_status(principal: Principal, trigger: Trigger, warnings: list[str]) -> OperationResult:
    status = triggers.find_trigger(principal, trigger.name).status
    message = f"{trigger.name} is {status}."
    return OperationResult(name=trigger.name, message=message, status=status, warnings=warnings)
