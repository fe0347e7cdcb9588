"""Serves the `trigger` tool, and asks the person at the client to confirm its proposals."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from bot0_dagster.common import exact_json
from bot0_dagster.db import database
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import ConfirmationRequest
from bot0_dagster.services import confirmations, trigger_tool

Context = ServerRequestContext[Any]
ToolReply = types.CallToolResult | types.InputRequiredResult

_INPUT_REQUEST_KEY = "confirm"
_EMPTY_FORM_SCHEMA: Any = {"type": "object", "properties": {}}


def build_server(get_principal: Callable[[Context], Principal]) -> Server[Any]:
    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        tool = types.Tool(
            name=trigger_tool.NAME,
            description=trigger_tool.DESCRIPTION,
            input_schema=trigger_tool.build_schema(),
        )
        return types.ListToolsResult(tools=[tool])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> ToolReply:
        try:
            with database.confine(principal := get_principal(context)):
                return await _handle_call(principal, context, params)
        except (Bot0Error, OSError) as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)

    return Server("bot0", version=version("bot0-dagster"), on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(principal: Principal) -> None:
    server = build_server(lambda _: principal)
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


async def _handle_call(
    principal: Principal, context: Context, params: types.CallToolRequestParams
) -> ToolReply:
    if params.name != trigger_tool.NAME:
        raise Bot0Error(f"The only tool is {trigger_tool.NAME}.")
    if params.request_state:
        # A client of a newer protocol version asks the person itself, and repeats the call with the response.
        request = await asyncio.to_thread(confirmations.find_proposal, principal, params.request_state)
        result = await _apply_response(
            principal, request, (params.input_responses or {}).get(_INPUT_REQUEST_KEY)
        )
    else:
        result = await asyncio.to_thread(trigger_tool.call_tool, principal, params.arguments or {})
    while isinstance(result, ConfirmationRequest):
        if _supports_forms(context) and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return _build_input_request(result.request)
        result = await _apply_response(
            principal, result.request, await _elicit_response(context, result.request)
        )
    return types.CallToolResult(content=[types.TextContent(text=exact_json.dumps_strict(result))])


def _supports_forms(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities and capabilities.elicitation
    return bool(elicitation and (elicitation.form or not elicitation.url))


def _build_input_request(request: Approval) -> types.InputRequiredResult:
    question = confirmations.format_question(request)
    form = types.ElicitRequestFormParams(message=question, requested_schema=_EMPTY_FORM_SCHEMA)
    return types.InputRequiredResult(
        input_requests={_INPUT_REQUEST_KEY: types.ElicitRequest(params=form)}, request_state=str(request.id)
    )


async def _elicit_response(context: Context, request: Approval) -> types.ElicitResult | None:
    """Return None if the client cannot ask the person."""
    if not (_supports_forms(context) and context.session.can_send_request):
        return None
    question = confirmations.format_question(request)
    try:
        return await context.session.elicit_form(question, _EMPTY_FORM_SCHEMA, context.request_id)
    except MCPError:
        return None


async def _apply_response(principal: Principal, request: Approval, response: object) -> object:
    if isinstance(response, types.ElicitResult) and response.action != "cancel":
        is_approved = response.action == "accept"
        return await asyncio.to_thread(confirmations.decide_proposal, principal, request, is_approved)
    return await asyncio.to_thread(confirmations.defer_proposal, principal, request)
