"""Assembles the API, and routes a request to it, to MCP or to the console."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from bot0_dagster.errors import Bot0Error
from bot0_dagster.web import health, mcp_route, metrics
from bot0_dagster.web.api import approvals, composio, events, system, triggers
from bot0_dagster.web.console import app as console
from bot0_dagster.web.http_messages import ExactJsonResponse, build_error_response

# FastAPI's documentation pages are disabled, since they load scripts from other sites.
app = FastAPI(
    title="bot0",
    version=version("bot0-dagster"),
    openapi_url="/api/openapi.json",
    docs_url=None,
    redoc_url=None,
)
app.add_api_route(
    "/healthz",
    health.build_health_response,
    name="healthz",
    response_model=health.HealthReport,
    responses={503: {"model": health.HealthReport}},
)
for resource in (triggers, events, approvals, composio, system, metrics):
    app.include_router(resource.router)

_mcp_app = mcp_route.McpRoute()


@app.exception_handler(Bot0Error)
@app.exception_handler(HTTPException)
def _handle_error(_: Request, error: Bot0Error | HTTPException) -> ExactJsonResponse:
    return build_error_response(error)


@app.exception_handler(RequestValidationError)
def _handle_validation_error(_: Request, error: RequestValidationError) -> ExactJsonResponse:
    first = error.errors()[0]
    return ExactJsonResponse({"error": f"Bad {'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)


async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
    await _select_app(scope["path"])(scope, receive, send)


def _select_app(path: str) -> ASGIApp:
    if path.rstrip("/") == mcp_route.PATH:
        return _mcp_app
    return app if path.startswith(("/api", "/healthz", "/metrics")) else console.app
