"""Routes a request to the hooks, the Composio proxy, the health check, or the API and console."""

import asyncio
from importlib import import_module

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bot0_dagster.common import limits
from bot0_dagster.common.once import once_per_process
from bot0_dagster.config import get_settings
from bot0_dagster.db import poll_tokens
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.composio import proxy
from bot0_dagster.sources.webhook.hook import PATH_PREFIX
from bot0_dagster.web import health, http_messages
from bot0_dagster.web.hook_endpoint import HookEndpoint
from bot0_dagster.web.spool import Spool

# Approval links, and the static files of their page.
_PUBLIC_PATH_PREFIXES = ("/decide/", "/static/")
# The console parses a form before it authenticates the sender.
_MAX_FORM_BYTES = 4 * limits.MB
# The proxy has its own threads, so that calls to a hanging service cannot starve the API and console.
_proxy_threads = anyio.CapacityLimiter(256)


def build_gateway(hooks_port: int | None = None) -> ASGIApp:
    """Return the gateway's application. On `hooks_port` it serves only the hooks and approval links."""
    spool = Spool(get_settings().ensure_directory())
    hook_endpoint = HookEndpoint(spool)

    async def route_buffered_request(scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"]
        app: ASGIApp
        # The proxy handles every request with a poll token, so that the token authorizes nothing else.
        has_poll_token = http_messages.get_bearer_token(request).startswith(poll_tokens.TOKEN_PREFIX)
        if has_poll_token or path.startswith("/api/proxy/"):
            app = await _handle_proxy_request(request)
        elif (request.method, path) == ("GET", "/healthz"):
            scope[health.INTAKE_PROBLEMS] = [*health.check_intake(spool, hook_endpoint)]
            app = await asyncio.to_thread(health.build_health_response, request)
        else:
            app = await asyncio.to_thread(_load_application)
        await app(scope, receive, send)

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        is_restricted = scope["server"][1] == hooks_port and not path.startswith(_PUBLIC_PATH_PREFIXES)
        try:
            if is_restricted or path.startswith(PATH_PREFIX):
                await hook_endpoint(scope, receive, send)
            else:
                max_bytes = limits.BODY_BYTES if path.startswith("/api/") else _MAX_FORM_BYTES
                await spool.call_app(route_buffered_request, scope, receive, send, max_bytes)
        except HTTPException as error:
            await http_messages.build_error_response(error)(scope, receive, send)
        except ClientDisconnect:
            pass

    return route_request


@once_per_process
def _load_application() -> ASGIApp:
    """Import the API and console on their first request, since they take 30 MB."""
    application: ASGIApp = import_module("bot0_dagster.web.application").route_request
    return application


async def _handle_proxy_request(request: Request) -> http_messages.ExactJsonResponse:
    try:
        token = http_messages.get_bearer_token(request)
        if not (user_id := await run_in_threadpool(poll_tokens.authenticate_token, token)):
            raise HTTPException(401, "The token is unknown, or its poll has ended.")
        proxy_request = proxy.ProxyRequest(
            request.method, request.scope["path"], request.query_params, await request.body()
        )
        status, body = await anyio.to_thread.run_sync(
            proxy.handle_request, token, user_id, proxy_request, limiter=_proxy_threads
        )
    except (Bot0Error, HTTPException) as error:
        return http_messages.build_error_response(error)
    return http_messages.ExactJsonResponse(body, status)
