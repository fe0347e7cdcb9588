"""The console's pages for approval requests: the inbox, and the page behind a notification's link."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from bot0_dagster.common import exact_json
from bot0_dagster.db import signing, users
from bot0_dagster.models.event import QUESTION_TOOL
from bot0_dagster.models.principal import Principal
from bot0_dagster.services import approvals
from bot0_dagster.web.authentication import CurrentPrincipal
from bot0_dagster.web.console.access import ApprovalLinkRoute, LoginRequiredRoute
from bot0_dagster.web.console.rendering import render_page

inbox_router = APIRouter(route_class=LoginRequiredRoute)
link_router = APIRouter(route_class=ApprovalLinkRoute)

_DECIDED_COUNT = 10


class DecisionForm(BaseModel):
    verb: Literal["approve", "deny"]
    # The answer to a question, or the reason for a denial.
    answer: str = ""
    # The call's complete arguments, as JSON.
    arguments: str = ""


@inbox_router.get("/approvals")
def list_approvals(principal: CurrentPrincipal, request: Request) -> Response:
    latest = approvals.list_approvals(principal, include_decided=True)[::-1]
    decided = [approval for approval in latest if approval.status != "pending"][:_DECIDED_COUNT]
    return render_page(request, "approvals", pending=approvals.list_approvals(principal), decided=decided)


@inbox_router.post("/approvals/{approval_id}")
def decide_request(
    principal: CurrentPrincipal, request: Request, approval_id: str, form: Annotated[DecisionForm, Form()]
) -> Response:
    result = _apply_decision(principal, approval_id, form).result
    if result and result.applied:
        return render_page(request, "created", result=result)
    return RedirectResponse("/approvals", 303)


@link_router.get("/decide/{key}")
def show_linked_request(principal: CurrentPrincipal, request: Request) -> Response:
    approval = approvals.find_approval(principal, str(request.state.approval_id))
    return render_page(request, "decide", approval=approval, result=None)


@link_router.post("/decide/{key}")
def decide_linked_request(
    principal: CurrentPrincipal, request: Request, form: Annotated[DecisionForm, Form()]
) -> Response:
    decided = _apply_decision(principal, str(request.state.approval_id), form)
    if next_request := decided.next_request:
        key = signing.sign_ids("approval", users.get_current_user_id(principal), next_request.id)
        return RedirectResponse(key, 303)
    return render_page(request, "decide", approval=decided, result=decided.result)


def _apply_decision(principal: Principal, approval_id: str, form: DecisionForm) -> approvals.DecidedApproval:
    if form.verb == "deny":
        return approvals.deny_request(principal, approval_id, form.answer or None)
    approval = approvals.find_approval(principal, approval_id)
    arguments = exact_json.parse_json(form.arguments, "The arguments") if form.arguments.strip() else None
    return approvals.approve_request(
        principal,
        approval_id,
        changes=None if arguments == approval.arguments else arguments,
        answer=(form.answer or None) if approval.tool == QUESTION_TOOL else None,
        replace_arguments=True,
    )
