"""Listing and deciding approval requests: tool calls, questions, and changes that a model proposes."""

import json
from dataclasses import dataclass, field
from uuid import UUID

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import OMIT_IF_NONE, Json, Scrubber
from bot0_dagster.common.text import to_storable
from bot0_dagster.db import approvals
from bot0_dagster.db import proposals as proposal_rows
from bot0_dagster.errors import Bot0Error, NotFoundError
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.event import QUESTION_TOOL
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import ConfirmationRequest
from bot0_dagster.services import id_prefix, proposals

_HISTORY_COUNT = 100


@dataclass(frozen=True, kw_only=True)
class DecidedApproval(Approval):
    """A request after its decision. Only an approved proposal has a `result`."""

    result: proposals.ProposalResult | None = field(default=None, metadata=OMIT_IF_NONE)

    @property
    def next_request(self) -> Approval | None:
        """The request to deploy, which follows an approved dry run."""
        return self.result.request if isinstance(self.result, ConfirmationRequest) else None


def list_approvals(principal: Principal, include_decided: bool = False) -> list[Approval]:
    """Return the pending requests, or with `include_decided` the latest of any status, oldest first."""
    if include_decided:
        requests = approvals.list_latest(principal, _HISTORY_COUNT)
        requests += proposal_rows.list_latest_proposals(principal, _HISTORY_COUNT)
    else:
        requests = approvals.list_pending(principal) + proposal_rows.list_pending_proposals(principal)
    return sorted(requests, key=lambda request: request.created_at)


def find_approval(principal: Principal, approval_id: str) -> Approval:
    def list_in_range(low: UUID, high: UUID) -> list[Approval]:
        matches = approvals.list_by_id_range(principal, low, high)
        matches += proposal_rows.list_proposals_in_id_range(principal, low, high)
        # An event's id is rejected, since the event may now wait for a call that the user has not seen.
        if not matches and (calls := approvals.list_pending_by_event_range(principal, low, high)):
            names = ", ".join(f"{call.id.hex[:8]} ({call.tool})" for call in calls)
            raise NotFoundError(f"{approval_id} is an event. It waits for {names}: see `bot0 approvals`.")
        return matches

    return id_prefix.find_by_id_prefix("approval", approval_id, list_in_range)


def approve_request(
    principal: Principal,
    approval_id: str,
    changes: Json = None,
    answer: str | None = None,
    replace_arguments: bool = False,
) -> DecidedApproval:
    """Approve a tool call, give the `answer` to a question, or apply a proposal.

    `changes` is merged into the call's arguments, or with `replace_arguments` it replaces them.
    """
    approval = find_approval(principal, approval_id)
    if not approval.event_id:
        if changes is not None or answer is not None:
            raise Bot0Error(f"This {approval.tool} is a proposal, which accepts no arguments and no answer.")
        result = proposals.approve_proposal(principal, approval)
        return _reload_approval(principal, approval, result is not None, result)
    arguments = None
    if approval.tool == QUESTION_TOOL:
        answer = validate_answer(approval.arguments, answer)
    elif answer is not None:
        raise Bot0Error(f"{approval_id} is a call to {approval.tool}, not a question.")
    elif changes is not None:
        arguments = _merge_arguments(approval, {} if replace_arguments else approval.arguments, changes)
    is_recorded = approvals.record_decision(approval, "approved", answer and to_storable(answer), arguments)
    return _reload_approval(principal, approval, is_recorded)


def deny_request(principal: Principal, approval_id: str, reason: str | None = None) -> DecidedApproval:
    approval = find_approval(principal, approval_id)
    reason = reason and to_storable(reason)
    if approval.event_id:
        is_recorded = approvals.record_decision(approval, "denied", reason)
    else:
        is_recorded = proposals.deny_proposal(approval, reason)
    return _reload_approval(principal, approval, is_recorded)


def validate_answer(question: Json, answer: str | None) -> str | None:
    """Return `answer`, or for a multiple-choice `question` the option that it matches, ignoring case."""
    if question.get("kind") == "confirm":
        return answer
    if options := question.get("options") if question.get("kind") == "choice" else None:
        for option in options:
            if option.casefold() == (answer or "").strip().casefold():
                return str(option)
        raise Bot0Error(f"This question needs --answer, one of: {', '.join(options)}.")
    if not answer:
        raise Bot0Error("This question needs --answer.")
    return answer


def _reload_approval(
    principal: Principal,
    approval: Approval,
    is_recorded: bool,
    result: proposals.ProposalResult | None = None,
) -> DecidedApproval:
    """Return the current form of `approval`. Raise Bot0Error unless this decision `is_recorded`."""
    current = find_approval(principal, str(approval.id))
    if not is_recorded:
        raise Bot0Error(f"Request {approval.id.hex[:8]} is already {current.status}.")
    return DecidedApproval(**vars(current), result=result)


def _merge_arguments(approval: Approval, base: Json, changes: Json) -> Json:
    """Return `base | changes`, which must satisfy the schema of the approval's tool."""
    from jsonschema import ValidationError, validate

    if not isinstance(changes, dict):
        raise Bot0Error("The changed arguments must be a JSON object.")
    arguments = Scrubber().scrub(base | changes)
    schema = approvals.get_argument_schema(approval.id)
    try:
        # jsonschema needs floats in place of Decimals.
        validate(*(json.loads(exact_json.dumps(value)) for value in (arguments, schema)))
    except ValidationError as error:
        raise Bot0Error(f"{approval.tool} cannot take those arguments: {error.message}.") from None
    return arguments
