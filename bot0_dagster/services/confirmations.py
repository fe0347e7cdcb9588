"""Presents a proposal to a person, and reports the outcome to the model that requested it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import OMIT_IF_NONE, Json
from bot0_dagster.db import outbox, signing, triggers, users
from bot0_dagster.db.proposals import list_proposals_in_id_range
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.principal import Principal
from bot0_dagster.services import proposals
from bot0_dagster.services.id_prefix import find_by_id_prefix
from bot0_dagster.services.proposals import AppliedDefinition, ProposalResult


@dataclass(frozen=True, kw_only=True)
class DeniedProposal:
    applied: Literal[False] = False
    message: str = "The person said no."


@dataclass(frozen=True, kw_only=True)
class DeferredProposal:
    """It omits the changed fields, which may hold the text of a script that the model has not read."""

    applied: Literal[False] = False
    approval_id: UUID
    message: str
    powers: Json = field(default=None, metadata=OMIT_IF_NONE)
    dry_run: Json = field(default=None, metadata=OMIT_IF_NONE)
    state: Json = field(default=None, metadata=OMIT_IF_NONE)
    effects: Json = field(default=None, metadata=OMIT_IF_NONE)


def find_proposal(principal: Principal, id_prefix: str) -> Approval:
    return find_by_id_prefix("proposal", id_prefix, partial(list_proposals_in_id_range, principal))


def format_question(request: Approval) -> str:
    question = f"Allow this {request.tool} of {request.trigger}? It asks because {request.reason}."
    return f"{question}\n{proposals.format_arguments(request.arguments)}".rstrip()


def decide_proposal(
    principal: Principal, request: Approval, is_approved: bool
) -> ProposalResult | DeniedProposal:
    """Record a person's decision, and return the result for the model, which never includes a secret."""
    if not is_approved and proposals.deny_proposal(request):
        return DeniedProposal()
    if not (is_approved and (result := proposals.approve_proposal(principal, request))):
        status = find_proposal(principal, request.id.hex).status
        raise Bot0Error(f"Request {request.id.hex[:8]} is already {status}.")
    if isinstance(result, AppliedDefinition) and result.secret:
        return replace(result, secret=f"The person gets one with `bot0 rotate {request.trigger}`.")
    return result


def defer_proposal(principal: Principal, request: Approval) -> DeferredProposal:
    """Leave `request` pending, and notify the user with a link to it."""
    user_id, short_id = users.get_current_user_id(principal), request.id.hex[:8]
    trigger = triggers.get_trigger_by_name(principal, request.trigger)
    title = f"A model asks to {request.tool.replace('_', '-')} {request.trigger} ({short_id})"
    body = f"Run `bot0 approvals`, or open {signing.build_approval_url(user_id, request.id)}"
    outbox.add_notification(trigger.id if trigger else None, "alert", title, body, user_id=user_id)
    return DeferredProposal(
        approval_id=request.id,
        message=f"It waits for a person, in the console or with `bot0 approve {short_id}`.",
        **{name: request.arguments.get(name) for name in ("powers", "dry_run", "state", "effects")},
    )
