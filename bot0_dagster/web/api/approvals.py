"""The routes for the items that wait for a user: approval requests and improvement notes."""

from typing import Literal

from bot0_dagster.models.approval import Approval
from bot0_dagster.services import approvals, notes
from bot0_dagster.web import request_bodies
from bot0_dagster.web.api.routing import create_router
from bot0_dagster.web.authentication import CurrentPrincipal

router = create_router()


@router.get("/approvals")
def list_approvals(principal: CurrentPrincipal, decided_too: bool = False) -> list[Approval]:
    return approvals.list_approvals(principal, include_decided=decided_too)


@router.post("/approvals/{approval_id}/approve", name="approve")
def approve_request(
    principal: CurrentPrincipal, approval_id: str, body: request_bodies.Approval | None = None
) -> approvals.DecidedApproval:
    changes, answer = (body.arguments, body.answer) if body else (None, None)
    return approvals.approve_request(principal, approval_id, changes, answer)


@router.post("/approvals/{approval_id}/deny", name="deny")
def deny_request(
    principal: CurrentPrincipal, approval_id: str, body: request_bodies.Denial | None = None
) -> approvals.DecidedApproval:
    return approvals.deny_request(principal, approval_id, body.reason if body else None)


@router.get("/notes")
def list_notes(
    principal: CurrentPrincipal, trigger: str | None = None, closed_too: bool = False
) -> list[notes.TriggerNote]:
    return notes.list_notes(principal, trigger, include_closed=closed_too)


@router.post("/notes/{note_id}/{verb}")
def close_note(
    principal: CurrentPrincipal, note_id: str, verb: Literal["dismiss", "resolve"]
) -> notes.TriggerNote:
    return notes.close_note(principal, note_id, "dismissed" if verb == "dismiss" else "resolved")
