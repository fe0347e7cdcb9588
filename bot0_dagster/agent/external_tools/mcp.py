"""The tools of MCP servers. Each attempt has its own connections."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai import RunContext, RunUsage, ToolReturn
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import ToolsetTool

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.external_tools.annotated_tool import declare_annotated_tool
from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.agent.tool_patterns import sanitize_tool_name
from bot0_dagster.agent.tools import registry
from bot0_dagster.agent.tools.declaration import Tool, ToolContext
from bot0_dagster.agent_files import discovery
from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, redact_secrets, truncate_end
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.errors import ResponseError, RetryableError
from bot0_dagster.models import agent_file
from bot0_dagster.system.subprocesses import format_log_tail
from bot0_dagster.system.temporary_directories import create_temporary_directory

_START_TIMEOUT_SECONDS = 60
_READ_TIMEOUT_SECONDS = 300
_ERROR_CHARS = 500


@dataclass(frozen=True, kw_only=True)
class _Endpoint:
    """The address of a server, with its variables expanded."""

    transport: str | StdioTransport
    headers: dict[str, str] | None = None
    has_credentials: bool


@dataclass(frozen=True, kw_only=True)
class McpServer:
    name: str
    toolset: MCPToolset[None]
    run_context: RunContext[None]
    # Agentmd's prompts and patterns use a tool's name without the server's prefix.
    has_unprefixed_aliases: bool
    has_credentials: bool

    async def list_tools(self) -> list[Tool]:
        """Return the server's tools, each named SERVER_TOOL in a spelling that every provider accepts."""
        built_in_names = set(registry.list_built_in_names())
        tools: dict[str, Tool] = {}
        for server_tool_name, server_tool in (await self.toolset.get_tools(self.run_context)).items():
            prefixed_name, definition = f"{self.name}_{server_tool_name}", server_tool.tool_def
            aliases = [prefixed_name, server_tool_name] if self.has_unprefixed_aliases else [prefixed_name]
            name = sanitize_tool_name(prefixed_name, built_in_names | tools.keys())
            hints = definition.annotations or ToolAnnotations()
            tools[name] = declare_annotated_tool(
                name,
                partial(self._call_tool, server_tool),
                definition.description,
                definition.parameters_json_schema,
                is_read_only=bool(hints.read_only),
                # MCP's default is an open world, but a server with credentials presumably serves an account.
                is_open_world=not self.has_credentials if hints.open_world is None else hints.open_world,
                aliases=tuple(alias for alias in aliases if alias not in built_in_names),
            )
        return list(tools.values())

    async def _call_tool(self, tool: ToolsetTool[None], _: ToolContext, /, **arguments: Json) -> object:
        result = await self.toolset.call_tool(tool.tool_def.name, arguments, self.run_context, tool)
        # The rest of a ToolReturn is metadata that the server does not intend for the model.
        return result.return_value if isinstance(result, ToolReturn) else result


async def connect_servers(attempt: AttemptState, stack: AsyncExitStack) -> list[McpServer]:
    """Raise RetryableError if a server is down, since a response without its tools would be incomplete."""
    log_directory = Path(stack.enter_context(create_temporary_directory()))
    run_context = RunContext(deps=None, model=get_model(attempt.model_choice), usage=RunUsage())
    configs = _read_server_configs(attempt)
    servers = []
    for name, address in (attempt.permissions.mcp_servers | configs).items():
        log_file, parse = log_directory / name, _parse_config if name in configs else _parse_address
        try:
            endpoint = parse(attempt, address, log_file)
            toolset = await _start_toolset(name, endpoint, stack)
        except Exception as error:
            cause = _describe_failure(attempt, error, log_file)
            raise RetryableError(f"The MCP server {name} did not start: {cause}") from error
        server = McpServer(
            name=name,
            toolset=toolset,
            run_context=run_context,
            has_unprefixed_aliases=name in configs,
            has_credentials=endpoint.has_credentials,
        )
        servers.append(server)
    return servers


async def _start_toolset(name: str, endpoint: _Endpoint, stack: AsyncExitStack) -> MCPToolset[None]:
    toolset: MCPToolset[None] = MCPToolset(
        endpoint.transport,
        id=name,
        headers=endpoint.headers,
        tool_error_behavior="error",
        init_timeout=_START_TIMEOUT_SECONDS,
        read_timeout=_READ_TIMEOUT_SECONDS,
    )
    async with asyncio.timeout(_START_TIMEOUT_SECONDS):
        await stack.enter_async_context(toolset)
        await toolset.list_tools()
    return toolset


def _describe_failure(attempt: AttemptState, error: Exception, log_file: Path) -> str:
    """Prefer the last line of the server's stderr. Only a server that is a subprocess has a `log_file`."""
    has_log = log_file.exists()
    log_tail = format_log_tail(log_file.read_bytes()[-limits.LOG_CHARS :], attempt.secrets) if has_log else ""
    message = collapse_whitespace(log_tail.rpartition("\n")[2] or str(error) or type(error).__name__)
    cause = truncate_end(redact_secrets(message, attempt.secrets), _ERROR_CHARS)
    return cause if has_log else f"{cause} (check its address and token)"


def _read_server_configs(attempt: AttemptState) -> dict[str, Json]:
    """Return the entries of mcp-servers.json that the trigger names."""
    names = attempt.permissions.mcp_configs
    configs = discovery.read_mcp_servers(Path(attempt.config.cwd)) if names else {}
    if missing := [name for name in names if not isinstance(configs.get(name), dict)]:
        raise ResponseError(f"{agent_file.CONFIG_DIRECTORY}/mcp-servers.json has no {missing[0]}.")
    return {name: configs[name] for name in names}


def _parse_config(attempt: AttemptState, config: Json, log_file: Path) -> _Endpoint:
    """Parse an entry of mcp-servers.json, and add its secrets to `attempt`."""
    secrets = select_secret_values(agent_file.get_referenced_variables(str(config)))
    attempt.secrets += secrets
    expand = agent_file.expand_variables
    values = {
        key: expand(str(value)) for key, value in (config.get("headers") or config.get("env") or {}).items()
    }
    has_credentials = bool(secrets or values)
    if "url" in config:
        return _Endpoint(transport=expand(config["url"]), headers=values, has_credentials=has_credentials)
    command = [expand(str(word)) for word in (config["command"], *config.get("args", []))]
    return _Endpoint(
        transport=_build_stdio_transport(attempt, command, values, log_file), has_credentials=has_credentials
    )


def _parse_address(attempt: AttemptState, address: str, log_file: Path) -> _Endpoint:
    """Parse `URL [TOKEN_VARIABLE]` or a shell command, and add its secrets to `attempt`."""
    if address.startswith(("http://", "https://")):
        url, _, variable = address.partition(" ")
        if not variable:
            return _Endpoint(transport=url, has_credentials=False)
        if not (token := get_settings().get_variable(variable.strip())):
            raise ValueError("the variable that holds its token is not set in .env")
        attempt.secrets.append(token)
        return _Endpoint(transport=url, headers={"Authorization": f"Bearer {token}"}, has_credentials=True)
    variables = get_settings().get_referenced_variables(address)
    secrets = select_secret_values(variables)
    attempt.secrets += secrets
    transport = _build_stdio_transport(attempt, ["/bin/sh", "-c", address], variables, log_file)
    return _Endpoint(transport=transport, has_credentials=bool(secrets))


def _build_stdio_transport(
    attempt: AttemptState, command: list[str], variables: dict[str, str], log_file: Path
) -> StdioTransport:
    environment = get_settings().build_public_environment() | variables
    return StdioTransport(
        command[0], command[1:], environment, attempt.config.cwd, keep_alive=False, log_file=log_file
    )
