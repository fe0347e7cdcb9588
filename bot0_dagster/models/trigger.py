"""A trigger: the definition that a user chooses, and the row that holds it with its status."""

import builtins
import re
from datetime import UTC, datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, Field

from bot0_dagster.errors import Bot0Error, wrap_field_errors
from bot0_dagster.models import syntax
from bot0_dagster.models.cron import Cron, resolve_timezone
from bot0_dagster.models.execution import POLICY_CLASSES, ExecutionConfig, build_groups
from bot0_dagster.models.improvement_note import ImprovementNote
from bot0_dagster.models.options import Declaration, Fields, Option, OptionGroup, collect_declarations
from bot0_dagster.models.policies import YEAR_SECONDS
from bot0_dagster.models.poll import ErrorLogEntry
from bot0_dagster.models.response import RESPONSE_CLASSES, CommandResponse, ExternalResponse
from bot0_dagster.models.source import ScheduledSource, Source

TriggerStatus = Literal["active", "paused", "error_paused", "disabled"]

# The trigger whose events are the messages of `bot0 chat`. No other can have this name.
CHAT_TRIGGER_NAME = "(chat)"

# The fields of a definition's flat form that are not options.
IDENTITY_FIELDS = ("name", "type", "target_daemon_id", "agent_file")


def _normalize_timezone(name: str) -> str:
    with wrap_field_errors("cron_timezone"):
        return resolve_timezone(name)


class Definition(ExecutionConfig):
    """Everything that a user chooses. `sources.registry.parse_definition` builds one from its flat form."""

    name: str
    source: Source
    target_daemon_id: UUID

    description: Annotated[str, Option("What the trigger is for.", "TEXT")] = ""
    cron_timezone: Annotated[
        str,
        AfterValidator(_normalize_timezone),
        Option(
            "The time zone of its cron expressions. Default: this machine's.",
            "TZ",
            flag="timezone",
            key="trigger.timezone",
        ),
    ] = Field(default_factory=lambda: resolve_timezone(None))
    failover: Annotated[
        bool | None, Option("Let it move while its daemon is down. Default: unless it runs your code.")
    ] = None
    expect_within_seconds: Annotated[
        int,
        Field(ge=0, le=YEAR_SECONDS),
        Option(
            "Alert if it has not fired for this long.",
            "TIME",
            flag="expect-within",
            syntax=syntax.WHOLE_DURATION,
        ),
    ] = 0

    @property
    def type(self) -> str:
        return self.source.trigger_type

    @property
    def is_enabled(self) -> bool:
        return not self.file or self.file.enabled

    @property
    def is_polled(self) -> bool:
        return self.source.is_polled

    @property
    def is_scheduled(self) -> bool:
        return isinstance(self.source, ScheduledSource)

    @property
    def cron(self) -> Cron:
        return Cron(self.get_source(ScheduledSource).cron_expression, self.cron_timezone)

    def get_source[S: Source](self, source_class: builtins.type[S]) -> S:
        """Return `source`, which must be an instance of `source_class`."""
        if not isinstance(self.source, source_class):
            expected = getattr(source_class, "kind", source_class.__name__.removesuffix("Source").lower())
            raise Bot0Error(f"{self.name} is not a {expected} trigger: its source is {self.source.kind}.")
        return self.source

    @classmethod
    def from_source(cls, source: Source, fields: Fields) -> Self:
        """Validate the flat `fields`, of which `source` already holds its own."""
        groups = build_groups(fields, lambda group: group.from_fields(fields))
        identity = {name: fields[name] for name in ("name", "target_daemon_id") if name in fields}
        nested = {"source": source, "file": fields.get("agent_file"), **groups}
        definition = cls.from_values(cls.select_values(fields) | identity | nested)
        definition._validate_name()
        definition._validate_response()
        if definition.is_scheduled:
            with wrap_field_errors("cron_expression"):
                definition.cron.get_next_slot(datetime.now(UTC))
        return definition

    def to_fields(self) -> Fields:
        identity = {"name": self.name, "target_daemon_id": self.target_daemon_id}
        return self.source.to_fields() | super().to_fields() | identity

    def list_declarations(self) -> list[Declaration]:
        """Return the options that this definition has."""
        return collect_declarations(builtins.type(self.source), *COMMON_GROUPS)

    def list_changed_fields(self, previous: Definition | None) -> list[str]:
        """Return the names in the flat form whose values differ from those of `previous`."""
        if previous is None:
            return list(self.to_fields())
        defaults = previous.source.get_default_fields() | self.source.get_default_fields()
        before, after = defaults | previous.to_fields(), defaults | self.to_fields()
        return [name for name, value in after.items() if before.get(name) != value]

    def _validate_name(self) -> None:
        """An agent file's name has fewer restrictions, unless it is also the name of a Dagster sensor."""
        if self.file and not self.is_polled:
            pattern, allowed = r"\w[\w -]{0,62}", "letters, digits, spaces and hyphens"
        else:
            pattern, allowed = "[a-z0-9][a-z0-9-]{0,62}", "lowercase letters, digits and hyphens"
        if not re.fullmatch(pattern, self.name):
            raise Bot0Error(f"Bad name: {self.name!r} must be up to 63 {allowed}.")

    def _validate_response(self) -> None:
        prompt, command = self.agent.response_prompt, self.get_response(CommandResponse).response_command
        if prompt and command:
            raise Bot0Error("A trigger responds with --prompt or --command, not both.")
        if not (
            prompt.strip() or command.strip() or self.notify or isinstance(self.response, ExternalResponse)
        ):
            raise Bot0Error("A trigger needs a response: --prompt, --command or --notify.")


class Placement(OptionGroup):
    """The options that a deploy resolves to other fields, and does not store."""

    title = "General"

    daemon: Annotated[str | None, Option("The daemon's id, name or alias. Default: this one.", "NAME")] = None


# The groups whose options every trigger has, whatever its source.
COMMON_GROUPS: tuple[type[OptionGroup], ...] = (
    *RESPONSE_CLASSES,
    *POLICY_CLASSES.values(),
    Definition,
    Placement,
)


class Trigger(Definition):
    """A row of ctx0_triggers, with the next run time of its schedule."""

    id: UUID
    user_id: UUID
    source_daemon_id: UUID | None
    home_daemon_id: UUID | None
    status: TriggerStatus
    version: int
    state_text: str
    composio_trigger_id: str | None
    hook_id: UUID | None
    schedule_id: UUID | None
    next_run_at: datetime | None
    poll_count: int
    fire_count: int
    last_polled_at: datetime | None
    last_fired_at: datetime | None
    consecutive_failures: int
    last_error: str | None
    last_error_at: datetime | None
    error_log: list[ErrorLogEntry]
    improvement_notes: list[ImprovementNote]

    @property
    def due_at(self) -> datetime:
        assert self.next_run_at, "only a trigger with a schedule has a next run time"
        return self.next_run_at
