"""Declares a third party's tool from its annotations, assuming each effect that they do not rule out."""

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tools.declaration import Arguments, Effects, Tool, ToolFunction
from bot0_dagster.common.exact_json import Json


def declare_annotated_tool(
    name: str,
    function: ToolFunction,
    description: str | None,
    parameters_schema: dict[str, Json],
    *,
    is_read_only: bool,
    is_open_world: bool = False,
    aliases: tuple[str, ...] = (),
) -> Tool:
    """`is_open_world` means that the tool reaches arbitrary third parties, as a web search does."""

    def get_risk(attempt: AttemptState, _: Arguments) -> str | None:
        if not is_read_only:
            return "it is not marked read-only"
        if is_open_world and (risk := attempt.taint.describe_risk()):
            return f"the tool can reach any third party, and {risk}"
        return None

    return Tool(
        name=name,
        function=function,
        effects=Effects(
            has_side_effects=not is_read_only, reads_outside_content=True, reads_local_data=not is_open_world
        ),
        get_risk=get_risk,
        aliases=aliases,
        description=description,
        parameters_schema=parameters_schema,
    )
