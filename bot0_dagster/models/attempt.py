"""Stored attempts. An attempt is a row of ctx0_sessions, and a "session" in the CLI and the API."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import ExactNumber, Json

AttemptStatus = Literal["running", "completed", "failed", "cancelled", "held", "waiting", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class AttemptSummary:
    """An attempt without its transcript. It outlives its event, whose fields are then None."""

    id: UUID
    trigger_name: str
    event_id: UUID | None
    event_type: str | None
    # The attempt's number among those of its event, from 1.
    attempt: int
    run_id: str | None
    status: AttemptStatus
    error: str | None
    output: str
    log: str
    model: str | None
    input_tokens: int
    output_tokens: int
    # None if the model has no known price.
    cost_usd: ExactNumber | None
    started_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Attempt(AttemptSummary):
    transcript: list[Json]


@dataclass(frozen=True, kw_only=True)
class AttemptMetrics:
    """The values of a finished attempt that are reported to Dagster."""

    trigger_id: UUID
    trigger_name: str
    event_id: UUID
    event_type: str
    event_created_at: datetime
    run_id: str | None
    status: AttemptStatus
    input_tokens: int
    output_tokens: int
    cost_usd: Decimal | None
    started_at: datetime
    finished_at: datetime


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """The first user message and the output of a completed attempt."""

    # None if the attempt has no transcript.
    turn: str | None
    output: str
    has_local_data: bool
