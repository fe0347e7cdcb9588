"""The public columns of a trigger. A column that is not listed here, and is not an option, is never shown."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.improvement_note import ImprovementNote
from bot0_dagster.models.poll import ErrorLogEntry
from bot0_dagster.models.trigger import TriggerStatus


@dataclass(frozen=True, kw_only=True)
class TriggerSummary:
    """One item of `bot0 list`."""

    id: UUID
    name: str
    description: str
    type: str
    status: TriggerStatus
    cron_expression: str
    cron_timezone: str
    next_run_at: datetime | None
    poll_count: int
    fire_count: int
    last_polled_at: datetime | None
    last_fired_at: datetime | None
    consecutive_failures: int
    last_error: str | None
    webhook_scheme: str | None
    composio_slug: str
    file_error: str | None
    open_notes: int


@dataclass(frozen=True, kw_only=True)
class TriggerRecord:
    """What `bot0 get` shows of a row besides its definition."""

    id: UUID
    user_id: UUID
    status: TriggerStatus
    state: Json
    version: int

    schedule_id: UUID | None
    next_run_at: datetime | None
    composio_trigger_id: str | None
    hook_id: UUID | None
    previous_secret_expires_at: datetime | None
    poll_lease_expires_at: datetime | None

    source_session_id: UUID | None
    source_daemon_id: UUID | None
    home_daemon_id: UUID | None
    target_device_id: str | None

    poll_count: int
    fire_count: int
    filtered_count: int
    duplicate_count: int
    last_polled_at: datetime | None
    last_fired_at: datetime | None
    last_refused_at: datetime | None

    consecutive_failures: int
    last_error: str | None
    last_error_at: datetime | None
    error_log: list[ErrorLogEntry]
    improvement_notes: list[ImprovementNote]
    file_error: str | None

    created_at: datetime
    updated_at: datetime
    synced_at: datetime | None
