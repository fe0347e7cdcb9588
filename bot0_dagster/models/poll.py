"""The records of a poll: its row, its failure and its entry in the trigger's error log."""

from dataclasses import dataclass, fields
from datetime import datetime
from enum import Enum, auto
from typing import Literal, Self
from uuid import UUID

from bot0_dagster.common.exact_json import Json

PollOutcome = Literal["seeded", "quiet", "fired", "failed", "missed", "overtaken"]
ErrorClass = Literal["transient", "auth", "script_bug", "source", "timeout", "invalid_output"]

# The Composio proxy sets this key in its response when a dry run calls a tool that is not read-only.
SIMULATED_KEY = "bot0_simulated"


class SandboxPolicy(Enum):
    """How a detection script is confined. Under either policy, it cannot read `.env` or bot0's home."""

    # A person supplied or approved the script. It may write files.
    CONFIRMED = auto()
    # A model supplied it. It writes only to $TMPDIR, so that it cannot install itself in `agents/`.
    UNCONFIRMED = auto()


@dataclass(frozen=True, kw_only=True)
class Poll:
    """A row of ctx0_trigger_polls."""

    outcome: PollOutcome
    summary: str
    started_at: datetime
    # None for a poll that a person requested.
    scheduled_at: datetime | None = None
    error_class: ErrorClass | None = None
    log: str = ""
    event_count: int = 0
    # Events that a detector's text filters dropped.
    filtered_count: int = 0
    # Events that were dropped because the trigger had already seen their ids.
    duplicate_count: int = 0
    duration_ms: int = 0


@dataclass(frozen=True, kw_only=True)
class PollReport(Poll):
    """The result of `bot0 poll`."""

    fired: bool
    event_ids: list[UUID]


@dataclass(frozen=True, kw_only=True)
class PollFailure:
    """The cause of a failed poll."""

    error_class: ErrorClass
    message: str
    exit_code: int | None = None
    # The delay in seconds that the source requested with Retry-After.
    retry_after: float | None = None
    # Name resolution or routing failed, as it does on a machine that is offline.
    is_network_error: bool = False


@dataclass(frozen=True, kw_only=True)
class ErrorLogEntry:
    """An item of ctx0_triggers.error_log."""

    timestamp: str = ""
    error: str = ""
    error_class: ErrorClass | None = None
    stderr: str = ""
    exit_code: int | None = None
    duration_ms: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Json]) -> Self:
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})
