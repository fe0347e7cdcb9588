"""The declaration of a tool. Approval, simulation, taint and the permission summary all derive from it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.common.exact_json import Json

Arguments = dict[str, Json]
WriteTarget = Literal["files", "database"]
ToolFunction = Callable[..., object]
OfferCondition = Callable[[AttemptState], bool]
RiskCheck = Callable[[AttemptState, Arguments], str | None]


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """The first argument of every tool function."""

    attempt: AttemptState
    tool_name: str
    call_id: str
    # Whether a person has approved this call.
    is_approved: bool


@dataclass(frozen=True)
class Image:
    """A tool result that the model receives as an image."""

    data: bytes
    media_type: str


@dataclass(frozen=True, kw_only=True)
class Effects:
    # A call with side effects is simulated by `bot0 test`. This may be a function of the call's arguments.
    has_side_effects: bool | Callable[[Arguments], bool]
    # The taint that the result adds to the attempt.
    reads_outside_content: bool = False
    reads_local_data: bool = False
    # Where the permission summary lists the tool's writes: journaled files, or bot0's own database.
    write_target: WriteTarget | None = None
    deletes_files: bool = False
    # The parameters that hold paths to write. A simulated call is checked against the path policy too.
    path_parameters: tuple[str, ...] = ()

    def is_mutating(self, arguments: Arguments) -> bool:
        declared = self.has_side_effects
        return declared(arguments) if callable(declared) else declared


UNKNOWN_EFFECTS = Effects(has_side_effects=True, reads_outside_content=True, reads_local_data=True)


class ApprovalRule(Enum):
    """When a call waits for a person."""

    # If `confirm` matches, if the mode is `ask`, or if the mode is `auto` and `get_risk` returns a reason.
    BY_MODE = auto()
    # Only if `confirm` matches.
    IF_CONFIRMED = auto()
    # In every mode, with the reason from `get_risk`.
    ALWAYS = auto()
    NEVER = auto()


def has_built_in_tools(attempt: AttemptState) -> bool:
    return attempt.permissions.tools


def _is_always_offered(_: AttemptState) -> bool:
    return True


def _get_no_risk(_attempt: AttemptState, _arguments: Arguments) -> None:
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    name: str
    # Called as `function(context, **arguments)`: awaited if it is async, and otherwise on its own thread.
    # It returns text, an Image or JSON. The message of a ToolError that it raises goes to the model.
    function: ToolFunction
    effects: Effects
    # Evaluated before each model request.
    is_offered: OfferCondition = _is_always_offered
    approval_rule: ApprovalRule = ApprovalRule.BY_MODE
    # Returns why a call needs approval, or None. Raises ToolError if no approval could allow the call.
    get_risk: RiskCheck = _get_no_risk
    # Other names that the model and the patterns of `confirm` and `auto_approve` may use.
    aliases: tuple[str, ...] = ()
    # The parameter that holds an HTTP method, which `confirm` can match.
    method_parameter: str | None = None
    # Without a `parameters_schema`, both are derived from the signature and docstring of `function`.
    description: str | None = None
    parameters_schema: dict[str, Json] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


def declare_tool(
    effects: Effects,
    *,
    is_offered: OfferCondition = _is_always_offered,
    approval_rule: ApprovalRule = ApprovalRule.BY_MODE,
    get_risk: RiskCheck = _get_no_risk,
    method_parameter: str | None = None,
) -> Callable[[ToolFunction], Tool]:
    """Return a decorator that turns a function into the Tool of the same name."""
    return lambda function: Tool(
        name=function.__name__,
        function=function,
        effects=effects,
        is_offered=is_offered,
        approval_rule=approval_rule,
        get_risk=get_risk,
        method_parameter=method_parameter,
    )
