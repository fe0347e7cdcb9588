"""`http_request`. It imports `http_client` on first use, since the CLI needs only the declaration."""

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tools.declaration import (
    Arguments,
    Effects,
    ToolContext,
    declare_tool,
    has_built_in_tools,
)
from bot0_dagster.errors import ToolError
from bot0_dagster.models.hosts import HTTP_METHODS, SAFE_METHODS


def _has_unsafe_method(arguments: Arguments) -> bool:
    return arguments["method"].upper() not in SAFE_METHODS


def _get_risk(attempt: AttemptState, arguments: Arguments) -> str | None:
    from bot0_dagster.agent.tools import http_client

    return http_client.get_request_risk(attempt, arguments["url"])


@declare_tool(
    Effects(has_side_effects=_has_unsafe_method, reads_outside_content=True),
    is_offered=has_built_in_tools,
    get_risk=_get_risk,
    method_parameter="method",
)
async def http_request(
    context: ToolContext,
    url: str,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    body: str | None = None,
) -> str:
    """Make an HTTP request. Any credentials that the trigger has for the URL are added for you."""
    from bot0_dagster.agent.tools import http_client

    if method.upper() not in HTTP_METHODS:
        raise ToolError(f"The method must be one of {', '.join(HTTP_METHODS)}.")
    return await http_client.fetch_url(context.attempt, method.upper(), url, headers or {}, body)
