"""The base class of sources. A subclass declares the options of one kind, and overrides the hooks it needs.

Every interface imports every subclass, so a hook imports its implementation when it is called.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.cron import MissedPolicy
from bot0_dagster.models.options import Fields, Option, OptionGroup, merge_fields, validate_with

if TYPE_CHECKING:
    from bot0_dagster.models.event import NewEvent, Origin
    from bot0_dagster.models.principal import Principal
    from bot0_dagster.models.trigger import Definition, Trigger


@dataclass(frozen=True, kw_only=True)
class Activation:
    """What a source reports from a deploy or an edit."""

    # A generated secret, which is shown only this once.
    secret: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class SourceTask:
    """A function that the maintenance process calls repeatedly, in its own thread."""

    # It may return the seconds until it is next needed, if that is less than the interval.
    function: Callable[[], object]
    interval_seconds: float
    # It is also called as soon as any trigger changes.
    runs_on_trigger_change: bool = False


class Source(OptionGroup):
    """Where a trigger's events come from."""

    title = "Source"
    key_prefix = "trigger."

    # The name in the registry, which is also `trigger.type` in an agent file.
    kind: ClassVar[str]
    # The value of `type` in the row and the API. A kind that is not built in uses its `kind`.
    trigger_type: ClassVar[str]
    # One sentence, for help and docs.
    summary: ClassVar[str]
    # The option whose flag selects this kind in `bot0 deploy`. Without one, `--type KIND` does.
    primary_option: ClassVar[str] = ""
    # It has a state, a dry run and a Dagster sensor, and needs a daemon with the role `agent`.
    is_polled: ClassVar[bool] = False
    # It can be deployed only to the daemon that deploys it.
    is_local_only: ClassVar[bool] = False
    # A change of the trigger's `cwd` outdates its state.
    depends_on_cwd: ClassVar[bool] = False
    # The origin of its events. Only `found` events carry outside content.
    event_origin: ClassVar[Origin] = "found"

    @classmethod
    def get_kind_fields(cls) -> Fields:
        """Return the fields that select this kind in the flat form."""
        nested = {cls.parent_field: {"kind": cls.kind}} if cls.parent_field else {}
        return {"type": cls.trigger_type} | nested

    def to_fields(self) -> Fields:
        return merge_fields(self.get_kind_fields(), super().to_fields())

    @classmethod
    def merge_changes(cls, fields: Fields, changes: Fields) -> Fields:
        """Return the flat definition `fields` after an edit. A value in `changes` replaces the old one."""
        parent = cls.parent_field
        nested = merge_fields(*({parent: part.get(parent) or {}} for part in (fields, changes)))
        return fields | changes | (nested if parent else {})

    @classmethod
    def create_tasks(cls) -> list[SourceTask]:
        """Return the background tasks that serve all of this daemon's triggers of this kind."""
        return []

    def get_state_key(self) -> list[Json]:
        """Return what the state describes. If an edit changes it, the user chooses whether to reseed."""
        declarations = self.get_declarations().values()
        return [self.kind, *(getattr(self, item.name) for item in declarations if item.option.outdates_state)]

    def prepare_definition(
        self, principal: Principal, definition: Definition, previous: Trigger | None
    ) -> Definition:
        """Check `definition` against a remote service, and return it completed. Change nothing there."""
        return definition

    def deploy_trigger(
        self, principal: Principal, previous: Trigger | None, save: Callable[[], Trigger]
    ) -> Activation:
        """Call `save`, which writes the row, and set up whatever else the source needs."""
        save()
        return Activation()

    def resume_trigger(self, trigger: Trigger, save: Callable[[], None]) -> None:
        """Call `save`, which sets the status to `active`, and set up whatever `release_trigger` released."""
        save()

    def release_trigger(self, trigger: Trigger) -> list[str]:
        """Release remote resources after a pause, a delete or a change of kind. Return any warnings."""
        return []

    def get_resume_time(self, trigger: Trigger, now: datetime) -> datetime | None:
        """Return the next run time of the paused `trigger` if it resumes at `now`, or None to keep it."""
        return None

    def get_url(self, trigger: Trigger) -> str | None:
        """Return the URL that receives the trigger's deliveries, if it has its own."""
        return None

    def list_warnings(self, trigger: Trigger) -> list[str]:
        """Return the conditions that currently prevent events from arriving."""
        return []

    def get_dry_run_risk(self) -> str | None:
        """Return why a model needs a person's approval for a dry run, such as "would send a POST request"."""
        return None

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        """Return what binds the source to its machine, such as "its browser"."""
        return None

    def list_required_variables(self) -> list[str]:
        """Return the environment variables that a daemon needs in order to run the source."""
        return []

    def is_secret_missing(self) -> bool:
        """Return whether every delivery is refused because no secret is set."""
        return False

    def ignore_own_writes(self, trigger: Trigger, paths: Sequence[Path]) -> AbstractContextManager[None]:
        """Return a context in which the trigger's own writes to `paths` fire no event."""
        return nullcontext()

    def relocate_state(self, trigger: Trigger, old_workspace: str, new_workspace: str) -> None:
        """Update whatever the source has stored about files, after the workspace was moved or copied."""

    def build_sample_event(self, trigger: Trigger) -> NewEvent | None:
        """Return an event for `bot0 test`. If `event_origin` is `found`, a stored event takes precedence."""
        return None

    def infer_event_type(self, trigger: Trigger, payload: Json) -> str | None:
        """Return the type that a live event with `payload` would have, if that is certain."""
        return None


class ScheduledSource(Source):
    """A source that has a row in ctx0_schedules."""

    cron_expression: Annotated[
        str, Field(min_length=1), Option("The schedule, such as '*/5 * * * *'.", "EXPR", flag="cron")
    ]
    missed: Annotated[MissedPolicy, Option("Which missed slots to run.")] = "latest"


def _validate_filter(expression: str) -> None:
    from bot0_dagster.models.filters import validate_filter

    validate_filter(expression)


class PushedSource(Source):
    """A source whose events a sender delivers."""

    payload_filter: Annotated[
        str,
        Field(max_length=10_000),
        validate_with(_validate_filter),
        Option("Drop payloads that do not match.", "JMESPATH", flag="filter"),
    ] = ""


class UnavailableSource(Source):
    """The source of a row whose kind is not installed, or does not load."""

    stored_fields: Fields
    problem: str

    @classmethod
    def from_error(cls, kind: str, fields: Fields, error: Exception) -> Source:
        source_class: type[Source] = type(
            cls.__name__, (cls,), {"kind": kind, "trigger_type": fields["type"]}
        )
        return source_class.model_construct(stored_fields=fields, problem=str(error))

    def to_fields(self) -> Fields:
        return self.stored_fields

    def list_warnings(self, trigger: Trigger) -> list[str]:
        return [f"The source {self.kind} is unavailable. {self.problem}"]

    def get_failover_blocker(self, trigger: Trigger) -> str:
        return f"its source, {self.kind}"
