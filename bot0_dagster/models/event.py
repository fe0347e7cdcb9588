"""An event, from its detection to the outcome of an attempt."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import Advice
from bot0_dagster.models.execution import ExecutionConfig
from bot0_dagster.models.taint import Taint

EventStatus = Literal["pending", "running", "waiting", "held", "completed", "failed", "cancelled"]
# `found` is any event from an external source, and `call` is one from another agent.
Origin = Literal["found", "digest", "schedule", "test", "manual", "call", "chat"]
# A held event's `reason` repeats this value, except that it describes an `outage` in full.
HoldReason = Literal["paused", "no model", "budget", "digest", "loop", "outage"]

# The process that stores such an event claims it in the same transaction, and waits for its result.
INTERACTIVE_ORIGINS: tuple[Origin, ...] = ("test", "manual", "call", "chat")

QUESTION_TOOL = "ask_user"


@dataclass(frozen=True)
class NewEvent:
    type: str
    payload: Json
    dedupe_key: str | None = None
    note: str | None = None
    # The number of consecutive responses that caused this event.
    depth: int = 0
    # Data URLs, by name.
    images: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Event:
    id: UUID
    type: str
    payload: Json
    status: EventStatus
    # Text for display only.
    reason: str | None
    note: str | None
    is_test: bool
    attempts: int
    # The id of its latest attempt.
    session_id: UUID | None
    trigger_id: UUID
    created_at: datetime
    available_at: datetime
    finished_at: datetime | None
    # The names of its images.
    images: list[str]


@dataclass(frozen=True, kw_only=True)
class EventState:
    id: UUID
    status: EventStatus
    # The Dagster run that last claimed the event.
    run_id: str | None


@dataclass(frozen=True, kw_only=True)
class BacklogCount:
    """The number of events that have one status and, if they are held, one reason."""

    status: EventStatus
    reason: str | None
    total: int


@dataclass(frozen=True, kw_only=True)
class DigestEntry:
    """An event as it is included in a digest."""

    type: str
    payload: Json
    images: dict[str, str] | None
    depth: int
    created_at: datetime
    # None for a sample that is not stored.
    id: UUID | None = None


@dataclass(frozen=True)
class Claim:
    """The exclusive right to process the event `id`. Each write under it checks `attempt`."""

    id: UUID
    type: str
    payload: Json
    images: dict[str, str] | None
    attempt: int
    # The attempts that count towards `max_attempts`, including this one.
    counted_attempts: int
    origin: Origin
    depth: int
    # The id of this attempt.
    session_id: UUID
    run_id: str | None
    user_id: UUID
    trigger_id: UUID
    trigger_name: str
    trigger_type: str
    config: ExecutionConfig
    checkpoint: str | None
    memory_sections: list[str]
    timezone: str = "UTC"
    # For a test: whether tools with side effects are simulated, and the origin that it imitates.
    is_simulated: bool = False
    sample_origin: Origin | None = None
    # The first source of outside content, and of local data, in earlier attempts.
    outside_source: str | None = None
    local_source: str | None = None
    # Whether its request has opened a circuit breaker or failed as a probe.
    has_outage_failure: bool = False
    # If False, the attempt skips the query for its own circuit breaker.
    is_any_breaker_open: bool = True
    # The output limit that truncated an earlier attempt's last reply, or 0.
    cut_output_limit: int = 0

    @property
    def is_interactive(self) -> bool:
        """Whether a caller waits for the result. Such an event gets one attempt, and is never held."""
        return self.origin in INTERACTIVE_ORIGINS

    @property
    def label(self) -> str:
        """The trigger's name in the title of a notification."""
        return f"{self.trigger_name} (test)" if self.origin == "test" else self.trigger_name

    @property
    def effective_origin(self) -> Origin:
        """The origin that determines the prompt. For a test, it is that of the imitated event."""
        return self.sample_origin or self.origin

    @property
    def is_trusted(self) -> bool:
        """Whether the event contains no outside content."""
        origin = self.effective_origin
        return bool(self.payload["trusted"]) if origin == "call" else origin in ("manual", "schedule")

    @property
    def taint(self) -> Taint:
        event_taint = Taint(None if self.is_trusted else "the event")
        return event_taint | Taint(self.outside_source, self.local_source)

    @property
    def max_attempts(self) -> int:
        return 1 if self.is_interactive else self.config.queueing.max_attempts


@dataclass(frozen=True)
class ToolCall:
    """`step` is the index of the model's reply. It is part of the key, since some models reuse call ids."""

    step: int
    call_id: str
    tool: str
    arguments: Json
    # For an approval request: its reason, and the JSON schema that edited arguments must satisfy.
    reason: str | None = None
    schema: Json = None

    def with_approval_request(self, reason: str, schema: Json) -> ToolCall:
        return replace(self, reason=reason, schema=schema)


@dataclass
class AttemptResult:
    """What an attempt has produced so far. It is stored even if the attempt fails or is cancelled."""

    output: str = ""
    log: str = ""
    model: str | None = None
    transcript: list[Json] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: Decimal | None = None
    # The calls that require a person's decision.
    pending_calls: list[ToolCall] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Instances of `agent.tools.declaration.Tool` that the caller adds to the agent's own.
    extra_tools: list[Any] = field(default_factory=list)
    # Receives the output as it is streamed.
    on_text: Callable[[str], None] | None = None


@dataclass(frozen=True)
class StatusTransition:
    """The status that an attempt gives to its event."""

    status: EventStatus
    reason: str | None = None
    # The delay in seconds before a `pending` event can be claimed again.
    retry_in: float = 0
    # False if the event did not cause the attempt to end, as in a shutdown or a hold.
    counts_as_attempt: bool = True
    hold_reason: HoldReason | None = None
    advice: Advice | None = None


@dataclass(frozen=True)
class AttemptOutcome:
    claim: Claim
    transition: StatusTransition
    result: AttemptResult
