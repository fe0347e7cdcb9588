"""`event_read`, which is offered when the payload is too long for the prompt."""

import json

import jmespath
from pydantic import NonNegativeInt

from bot0_dagster.agent.tools.declaration import Effects, ToolContext, declare_tool, has_built_in_tools
from bot0_dagster.common import exact_json, limits


@declare_tool(
    Effects(has_side_effects=False),
    is_offered=lambda attempt: has_built_in_tools(attempt) and attempt.is_payload_truncated,
)
def event_read(context: ToolContext, path: str = "@", offset: NonNegativeInt = 0) -> str:
    """Read the event's payload, or the part that the JMESPath `path` selects, from character `offset`."""
    value = jmespath.search(path or "@", json.loads(context.attempt.payload_json))
    text = value if isinstance(value, str) else exact_json.dumps(value)
    end = offset + limits.TOOL_PAGE_CHARS
    if len(text) <= end:
        return text[offset:]
    return f"{text[offset:end]}\n[{len(text) - end:,} more characters: call again with offset={end}]"
