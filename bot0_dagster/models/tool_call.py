"""Stored tool calls. They let a later attempt resume an event without repeating a call."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import Json

ToolCallStatus = Literal["asked", "approved", "denied", "expired", "started", "finished", "simulated"]


@dataclass(frozen=True, kw_only=True)
class ToolCallRecord:
    id: UUID
    step: int
    call_id: str
    tool: str
    arguments: Json
    status: ToolCallStatus
    # Whether the person who approved the call changed its arguments.
    edited: bool
    answer: str | None
    result: str | None
    started_at: datetime | None
    finished_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class SimulatedCall:
    """A call that `bot0 test` did not run."""

    tool: str
    arguments: Json
    # Why a live call would require approval, or None if it would not.
    approval_reason: str | None
