"""Approval requests: tool calls, questions and proposals that wait for a person's decision."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import Json

Decision = Literal["approved", "denied", "expired"]
# A request is withdrawn if its event stops waiting before a decision.
ApprovalStatus = Literal["pending", "approved", "denied", "expired", "withdrawn"]


@dataclass(frozen=True, kw_only=True)
class Approval:
    """`trigger_id` and `event_id` are None for a proposal, which belongs to no event."""

    id: UUID
    trigger_id: UUID | None
    # The trigger's name.
    trigger: str
    event_id: UUID | None
    tool: str
    arguments: Json
    # Why the call requires approval.
    reason: str | None
    # The answer to a question, or the reason for a denial.
    answer: str | None
    created_at: datetime
    expires_at: datetime
    status: ApprovalStatus
