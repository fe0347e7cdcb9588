"""Collects the tools of one attempt: built-in, the caller's, plugin, Composio, LangChain and MCP."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from bot0_dagster.agent import tool_patterns
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.external_tools import composio, langchain_tools
from bot0_dagster.agent.tools import registry, tool_search
from bot0_dagster.agent.tools.declaration import Tool
from bot0_dagster.common.text import to_storable
from bot0_dagster.config import get_settings
from bot0_dagster.db import outbox
from bot0_dagster.errors import ResponseError

_MAX_ALERT_KEY_CHARS = 500

ToolsByName = dict[str, Tool]


@dataclass(frozen=True)
class Toolbox:
    attempt: AttemptState
    static_tools: Sequence[Tool]
    # An MCP server may change its tools at any time, so they are listed for each step.
    tool_listers: Sequence[Callable[[], Awaitable[list[Tool]]]]

    async def list_offered_tools(self) -> ToolsByName:
        """Return the tools that the model can call in the next step."""
        undiscovered_names = tool_search.list_undiscovered_names(self.attempt)
        offered: ToolsByName = {}
        for tool in await self._list_all_tools():
            if tool.is_offered(self.attempt) and tool.name not in undiscovered_names:
                if tool.name in offered:
                    raise ResponseError(f"Two of its tools are named {tool.name}. Rename or remove one.")
                offered[tool.name] = tool
        return offered

    async def report_unmatched_patterns(self) -> None:
        """Add a warning to the result for each pattern that matches no tool, and alert the owner once."""
        attempt, claim = self.attempt, self.attempt.claim
        if not tool_patterns.list_patterns(attempt.config):
            return
        built_in = set(registry.list_built_in_tools())
        names = [name for tool in await self._list_all_tools() if tool not in built_in for name in tool.names]
        attempt.result.warnings = registry.describe_unmatched_patterns(attempt.config, names)
        for warning in attempt.result.warnings if claim.origin != "test" else ():
            await asyncio.to_thread(
                outbox.add_notification,
                claim.trigger_id,
                "alert",
                f"{claim.trigger_name} has a pattern that matches no tool",
                to_storable(warning),
                f"{claim.trigger_id} {warning}"[:_MAX_ALERT_KEY_CHARS],
            )

    async def _list_all_tools(self) -> list[Tool]:
        tools = list(self.static_tools)
        for list_tools in self.tool_listers:
            tools += await list_tools()
        return tools


async def open_toolbox(attempt: AttemptState, stack: AsyncExitStack) -> Toolbox:
    """Load the attempt's tools. `stack` ends their processes and connections."""
    permissions = attempt.permissions
    bound_secrets = (get_settings().get_variable(binding.variable) for binding in permissions.bindings)
    attempt.secrets += filter(None, bound_secrets)
    tools = [*registry.list_built_in_tools(), *attempt.result.extra_tools]
    for name in registry.list_enabled_plugins(attempt.config):
        tools.append(await asyncio.to_thread(registry.load_plugin, name))
    if permissions.toolkit:
        toolkit_tools = await asyncio.to_thread(composio.load_tools, permissions.toolkit)
        attempt.searchable_tools = tool_search.build_index(toolkit_tools)
        tools += toolkit_tools
    if permissions.custom_tools:
        tools += await langchain_tools.load_tools(attempt, stack)
    if not (permissions.mcp_servers or permissions.mcp_configs):
        return Toolbox(attempt, tools, [])
    from bot0_dagster.agent.external_tools import mcp  # Slow to import.

    return Toolbox(
        attempt, tools, [server.list_tools for server in await mcp.connect_servers(attempt, stack)]
    )
