"""Proposals: the changes that a model requests through the `trigger` tool, and that a person must approve.

A plan is stored as ctx0_proposals.plan, and holds everything that the approval applies.
"""

from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from bot0_dagster.common.exact_json import OMIT_IF_NONE, Json
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.improvement_note import NoteStatus
from bot0_dagster.models.options import Fields
from bot0_dagster.models.trigger import TriggerStatus

Operation = Literal["pause", "resume", "delete", "reset_state", "replay", "resolve_note", "dismiss_note"]


@dataclass(frozen=True, kw_only=True)
class DefinitionPlan:
    """A deploy, an edit, or the dry run that precedes one."""

    definition: Fields
    # The id and fields of the trigger that it replaces, as JSON text, and that trigger's fire count.
    existing: str | None
    fire_count: int
    # The text of the state to set, if any.
    state: str | None
    # For a dry run that has not run yet.
    reseed: bool | None = None
    # The outcome of the dry run. Each event is its type, payload and deduplication key.
    seeding: bool = False
    events: list[list[Json]] = field(default_factory=list)
    filtered_count: int = 0
    log: str = ""


@dataclass(frozen=True, kw_only=True)
class OperationPlan:
    """An operation on an existing trigger, limited to the ids that the person was shown."""

    trigger_id: str
    event_ids: list[str] = field(default_factory=list)
    note_id: str = ""
    status: NoteStatus = "open"


type Plan = DefinitionPlan | OperationPlan


@dataclass(frozen=True, kw_only=True)
class DryRunSummary:
    """A dry run, truncated for a model or a confirmation prompt."""

    events_found: int
    first_events: list[str]
    fires_again: bool
    newState: str
    log: str


@dataclass(frozen=True, kw_only=True)
class ConfirmationRequest:
    """The result of an action that was stored as a proposal."""

    applied: Literal[False] = False
    request: Approval


@dataclass(frozen=True, kw_only=True)
class OperationResult:
    applied: Literal[True] = True
    name: str
    message: str
    warnings: list[str] = field(default_factory=list)
    # After a pause or a resume.
    status: TriggerStatus | None = field(default=None, metadata=OMIT_IF_NONE)
    # After a replay.
    replayed: int | None = field(default=None, metadata=OMIT_IF_NONE)
    # After a delete.
    id: UUID | None = field(default=None, metadata=OMIT_IF_NONE)
    cancelled_events: int | None = field(default=None, metadata=OMIT_IF_NONE)
