"""`/mcp`: the MCP server over HTTP, behind an API token. The first request imports and starts it."""

import asyncio
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import Principal
from bot0_dagster.web import authentication, http_messages, origins

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

PATH = "/mcp"


class McpRoute:
    def __init__(self) -> None:
        # The task that runs the server, and the application that it provides once it has started.
        self._server: tuple[asyncio.Task[None], asyncio.Future[ASGIApp]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            request = Request(scope)
            origins.require_same_origin(request)
            scope["bot0.principal"] = Principal(await authentication.authenticate_request(request))
        except (Bot0Error, HTTPException) as error:
            return await http_messages.build_error_response(error)(scope, receive, send)
        if not self._server:
            ready: asyncio.Future[ASGIApp] = asyncio.Future()
            self._server = asyncio.create_task(_run_server(ready)), ready
        await (await asyncio.shield(self._server[1]))(scope, receive, send)


async def _run_server(ready: asyncio.Future[ASGIApp]) -> None:
    manager = await asyncio.to_thread(_build_session_manager)
    async with manager.run():
        ready.set_result(manager.handle_request)
        await asyncio.Event().wait()


def _build_session_manager() -> StreamableHTTPSessionManager:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from bot0_dagster.mcp import server

    return StreamableHTTPSessionManager(
        server.build_server(lambda context: context.request.scope["bot0.principal"])  # type: ignore[union-attr]
    )
