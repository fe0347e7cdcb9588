"""The base classes of polled sources. A new polled kind subclasses `DetectorSource`.

Every interface imports every subclass, so a method imports its implementation when it is called.
"""

import re
from abc import abstractmethod
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from bot0_dagster.common.exact_json import Json
from bot0_dagster.config import PRIVATE_VARIABLES, get_settings
from bot0_dagster.errors import FieldError
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Option, OptionGroup, validate_with
from bot0_dagster.models.source import ScheduledSource, Source

if TYPE_CHECKING:
    from bot0_dagster.models.trigger import Trigger
    from bot0_dagster.sources.polling.poll_context import PollContext
    from bot0_dagster.sources.polling.poll_request import PollRequest, ProgramResult


def _coerce_to_list(value: Json) -> Json:
    """Accept a single item, or a mapping such as `{"X-Key": "value"}`, in place of a list."""
    if isinstance(value, dict):
        return [f"{name}: {item}" for name, item in value.items()]
    return [item for item in value if item != ""] if isinstance(value, list) else [value]


def _validate_regex(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(str(error)) from None


StringList = Annotated[list[str], BeforeValidator(_coerce_to_list)]
RegexList = Annotated[StringList, validate_with(_validate_regex)]


class PolledSource(ScheduledSource):
    """A source that runs a program on a schedule. The program maps a state to events and the next state."""

    trigger_type = "cron_script"
    is_polled = True
    # Whether a failure can be a bug in the user's code. If not, it is attributed to the source.
    runs_user_code: ClassVar[bool] = False

    timeout_seconds: Annotated[
        float,
        Field(gt=0, le=3600),
        Option("A poll's timeout.", "TIME", flag="timeout", syntax=syntax.DURATION),
    ] = 30
    auto_resume: Annotated[bool, Option("After an auto-pause, keep trying and resume.")] = False

    @property
    def program_name(self) -> str:
        """The subject of a sentence about the program, such as `watch.py` or `The feed detector`."""
        raise NotImplementedError

    def run_program(self, request: PollRequest) -> ProgramResult:
        """Run the program once, in a confined process."""
        raise NotImplementedError

    def get_build_timeout(self, cwd: Path) -> float:
        """Return the seconds that the next `run_program` may take in addition to `timeout_seconds`."""
        return 0

    def list_secret_variables(self) -> list[str]:
        """Return the variables of `.env` that the program receives. Their values are redacted everywhere."""
        return []

    def read_secrets(self) -> dict[str, str]:
        """Return the program's secret environment variables. Raise Bot0Error if one is not set."""
        return get_settings().require_variables(self.list_secret_variables())

    def build_environment(self) -> dict[str, str]:
        """Return the program's other environment variables."""
        return {}

    def list_composio_tools(self) -> list[str] | None:
        """Return the Composio tools that a poll may run besides read-only ones, or None for no access."""
        return None

    def list_referenced_paths(self) -> list[str]:
        """Return the strings that may be paths which the program reads, absolute or relative to `cwd`."""
        return []

    def needs_reseed(self, previous: Source) -> bool:
        """Return whether to discard the state when an agent file's source changes from `previous`."""
        return self.get_state_key() != previous.get_state_key()

    def get_execution_risk(self) -> str | None:
        """Return what a dry run may do besides reading, such as "would send a POST request", or None."""
        return f"would run the {self.kind} source of an installed package"

    def get_dry_run_risk(self) -> str | None:
        variables = self.list_secret_variables()
        return f"would be given {', '.join(variables)}" if variables else self.get_execution_risk()

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        # Code can compute a local path, and on another machine would advance its state over the wrong files.
        return None if trigger.failover else f"its {self.kind} source, which moves only with --failover"

    def list_required_variables(self) -> list[str]:
        return self.list_secret_variables()

    def get_resume_time(self, trigger: Trigger, now: datetime) -> datetime | None:
        return now if trigger.status == "error_paused" or trigger.due_at < now else None


class DetectorOptions(OptionGroup):
    """Options that are stored in the `detector` object. Subclass this for a mixin."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    title = "Source"
    key_prefix = "trigger."
    parent_field = "detector"


class DetectorSource(DetectorOptions, PolledSource):
    """A polled source whose program is its `detect_events` method.

    That runs in a fork of the detector server, which is confined like a script and holds no API key.
    """

    # The modules that the detector server imports before it forks.
    preload_modules: ClassVar[tuple[str, ...]] = ()

    keywords: Annotated[
        StringList, Option("Fire only on text with one of these.", "TEXT", is_common=True)
    ] = []
    regex: Annotated[RegexList, Option("Or on text that matches this.", "REGEX")] = []
    exclude: Annotated[RegexList, Option("Never fire on text that matches this.", "REGEX")] = []

    @abstractmethod
    def detect_events(self, context: PollContext) -> Json:
        """Call `context.emit_event` for whatever is new since `context.state`, and return the next state."""

    @property
    def program_name(self) -> str:
        return f"The {self.kind} detector"

    @property
    def upstream(self) -> str:
        """What the polls depend on, such as a host. Triggers with one upstream are admitted after others."""
        return self.kind

    @property
    def uses_browser(self) -> bool:
        """Whether a poll renders a page in Chromium. Fewer such polls are admitted at a time."""
        return False

    @property
    def reads_local_files(self) -> bool:
        """Whether each poll needs a new process. A running one cannot read files created after its start."""
        return False

    def run_program(self, request: PollRequest) -> ProgramResult:
        from bot0_dagster.sources.polling.worker import detector_client

        return detector_client.run_detector(self, request)

    @model_validator(mode="after")
    def _reject_private_variables(self) -> Self:
        if private := PRIVATE_VARIABLES & {*self.list_secret_variables()}:
            field = self.primary_option or "detector"
            raise FieldError(field, f"Bad {field}: a detector may not have a key of bot0's ({min(private)}).")
        return self
