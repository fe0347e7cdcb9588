"""The `script` source."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bot0_dagster.common import limits
from bot0_dagster.config import PRIVATE_VARIABLES, get_settings, is_variable_name
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Fields, Option, validate_with
from bot0_dagster.models.source import Source
from bot0_dagster.sources.polling.options import PolledSource

if TYPE_CHECKING:
    from bot0_dagster.models.trigger import Trigger
    from bot0_dagster.sources.polling.poll_request import PollRequest, ProgramResult

_INPUT_FIELDS = ("inputs", "secret_inputs")
_RELATIVE_PATH = re.compile(r"(?<![\w./$~-])(?:\./)?\w[\w./-]*")


def to_input_variable(key: str) -> str:
    """Return the variable through which a script reads an input: `repo` is TRIGGER_REPO."""
    return "TRIGGER_" + key.upper().removeprefix("TRIGGER_")


def _normalize_keys(inputs: dict[str, str]) -> dict[str, str]:
    for key in inputs:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key):
            raise ValueError(f"{key!r} must be letters, digits and underscores")
    return {to_input_variable(key): value for key, value in inputs.items()}


def _validate_secret_references(inputs: dict[str, str]) -> None:
    for key, variable in inputs.items():
        if not is_variable_name(variable):
            raise ValueError(f"{key} must name a variable of .env or the environment, not hold its value")
        if variable.upper() in PRIVATE_VARIABLES:
            raise ValueError(f"a detection script may not have {variable}")


Inputs = Annotated[dict[str, str], AfterValidator(_normalize_keys)]


class ScriptSource(PolledSource):
    kind = "script"
    summary = "Polls with your own detection script."
    primary_option = "detection_script"
    runs_user_code = True
    depends_on_cwd = True

    detection_script: Annotated[
        str,
        Field(min_length=1, max_length=limits.SCRIPT_BYTES),
        Option(
            "The detection script.",
            "FILE",
            flag="script",
            syntax=syntax.FILE_CONTENT,
            companion="script_name",
            outdates_state=True,
        ),
    ]
    script_name: Annotated[
        str, Field(min_length=1, max_length=255, pattern=r"^[^/]*$"), Option("The script's file name.")
    ]
    inputs: Annotated[
        Inputs,
        Option(
            "Give the script TRIGGER_KEY.",
            "KEY=VALUE",
            flag="input",
            key="inputs",
            is_common=True,
            syntax=syntax.build_pair_syntax("--input KEY=VALUE"),
            outdates_state=True,
        ),
    ] = {}
    secret_inputs: Annotated[
        Inputs,
        validate_with(_validate_secret_references),
        Option(
            "Give it TRIGGER_KEY from a variable of .env, which is never stored or shown.",
            "KEY=VARIABLE",
            flag="secret",
            key="secrets",
            syntax=syntax.build_pair_syntax("--secret KEY=VARIABLE", allow_bare_key=True),
            outdates_state=True,
        ),
    ] = {}

    @property
    def program_name(self) -> str:
        return self.script_name

    @property
    def has_inline_dependencies(self) -> bool:
        """Whether the script has a PEP 723 block."""
        return bool(re.search(r"^# /// script$", self.detection_script, re.MULTILINE))

    def run_program(self, request: PollRequest) -> ProgramResult:
        from bot0_dagster.sources.polling.script import script_runner

        return script_runner.run_script(self, request)

    def get_build_timeout(self, cwd: Path) -> float:
        from bot0_dagster.sources.polling.script import script_builder

        return (
            0 if script_builder.ScriptBuild(self, cwd).is_complete else script_builder.BUILD_TIMEOUT_SECONDS
        )

    def list_secret_variables(self) -> list[str]:
        return list(self.secret_inputs.values())

    def read_secrets(self) -> dict[str, str]:
        settings, secrets = get_settings(), {}
        for name, variable in self.secret_inputs.items():
            if not (value := settings.get_variable(variable)):
                raise Bot0Error(f"The secret for {name} is missing: set its variable in {settings.env_file}.")
            secrets[name] = value
        return secrets

    def build_environment(self) -> dict[str, str]:
        return self.inputs

    def list_composio_tools(self) -> list[str]:
        """Return each word of the script and its inputs that has the form of a tool's slug."""
        words = set(re.findall(r"\w+", " ".join([self.detection_script, *self.inputs.values()])))
        return [word for word in words if "_" in word and word.isupper()]

    def list_referenced_paths(self) -> list[str]:
        script_paths = [word for word in _RELATIVE_PATH.findall(self.detection_script) if {*"./"} & {*word}]
        return script_paths + _RELATIVE_PATH.findall(" ".join(self.inputs.values()))

    def needs_reseed(self, previous: Source) -> bool:
        """A change to the script's text is assumed to be a fix, and keeps the state."""
        if not isinstance(previous, ScriptSource):
            return True
        return (previous.script_name, previous.inputs) != (self.script_name, self.inputs)

    def get_execution_risk(self) -> str | None:
        from bot0_dagster.system import sandbox

        if not sandbox.can_isolate_processes():
            return "would run a script that this system cannot confine"
        return "would install packages" if self.has_inline_dependencies else None

    def get_failover_blocker(self, trigger: Trigger) -> str | None:
        return None if trigger.failover else "its script or command, which moves only with --failover"

    @classmethod
    def merge_changes(cls, fields: Fields, changes: Fields) -> Fields:
        """Inputs are merged by key. A key moves between `inputs` and `secret_inputs`, and None removes it."""
        given = {name: changes.get(name) or {} for name in _INPUT_FIELDS}
        if invalid := [name for name, inputs in given.items() if not isinstance(inputs, dict)]:
            raise Bot0Error(f"Bad {invalid[0]}: it must be an object.")
        replaced = {to_input_variable(key) for inputs in given.values() for key in inputs}
        return super().merge_changes(fields, changes) | {
            name: {key: value for key, value in fields.get(name, {}).items() if key not in replaced}
            | {key: value for key, value in inputs.items() if value is not None}
            for name, inputs in given.items()
        }

    @model_validator(mode="after")
    def _reject_shared_keys(self) -> Self:
        if shared_keys := self.inputs.keys() & self.secret_inputs.keys():
            raise Bot0Error(f"{min(shared_keys)} is given both as an input and as a secret.")
        return self
