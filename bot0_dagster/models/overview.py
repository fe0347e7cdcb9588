"""Summaries of triggers and events, for the console, `bot0 why` and Dagster's asset checks."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.event import EventStatus, HoldReason
from bot0_dagster.models.spend import Unit
from bot0_dagster.models.trigger import TriggerStatus

# A trigger is `failing` if its last poll or its last finished attempt failed.
Health = Literal[
    "healthy", "paused", "disabled", "auto-paused", "broken file", "failing", "held", "silent", "warning"
]


@dataclass(frozen=True, kw_only=True)
class TriggerHealth:
    id: UUID
    name: str
    health: Health
    # It has not fired within `expect_within_seconds`.
    is_silent: bool
    # The error of its agent file, or else that of its last poll.
    error: str | None


@dataclass(frozen=True, kw_only=True)
class SilentTrigger:
    id: UUID
    name: str
    expect_within_seconds: int
    silent_since: datetime


@dataclass(frozen=True, kw_only=True)
class TriggerListItem:
    """A row of the console's list of triggers."""

    id: UUID
    name: str
    description: str
    type: str
    detector_kind: str | None
    status: TriggerStatus
    health: Health
    cron_expression: str
    next_run_at: datetime | None
    last_fired_at: datetime | None
    # The statuses of its latest events, newest first.
    recent_statuses: list[EventStatus]
    spend: dict[Unit, Decimal | int] | None
    open_note_count: int
    # These two count the matching triggers of all pages.
    total_count: int
    unhealthy_count: int


@dataclass(frozen=True, kw_only=True)
class UnprocessedCount:
    """The number of a trigger's events that have one status and one hold reason."""

    status: Literal["held", "waiting", "failed", "pending", "running"]
    hold_reason: HoldReason | None
    # The display text of one of these events.
    reason: str | None
    total: int


@dataclass(frozen=True, kw_only=True)
class EventPreview:
    id: UUID
    seq: int
    type: str
    status: EventStatus
    reason: str | None
    is_test: bool
    created_at: datetime
    # The start of the payload's JSON text, and of the latest attempt's output.
    payload_prefix: str
    output_prefix: str | None


@dataclass(frozen=True, kw_only=True)
class EventDetails:
    id: UUID
    type: str
    payload: Json
    # Data URLs, by name.
    images: dict[str, str] | None
    status: EventStatus
    reason: str | None
    note: str | None
    is_test: bool
    created_at: datetime
    trigger_id: UUID
    # The trigger's name.
    trigger: str
