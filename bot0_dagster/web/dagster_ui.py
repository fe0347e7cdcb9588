"""Serves Dagster's UI and GraphQL API to the operator only."""

from urllib.parse import urlencode, urlsplit

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bot0_dagster.config import LOOPBACK, get_settings
from bot0_dagster.db import daemons, tokens
from bot0_dagster.errors import Bot0Error
from bot0_dagster.orchestration.compat import webserver
from bot0_dagster.web import http_messages, login, origins

_LOGIN_PREFIX = "/login/"
# A GET of these calls the code server, so a link on another site may not open them.
_API_PATHS = ("/graphql", "/notebook", "/dagit/notebook")
# Browsers request it without cookies.
_MANIFEST_PATH = "/manifest.json"


def serve_dagster_ui() -> None:
    with webserver.open_app() as app:
        port = get_settings().ui_port
        uvicorn.run(require_login(app), host=LOOPBACK, port=port, log_level="warning", lifespan="off")


def require_login(app: ASGIApp) -> ASGIApp:
    """Wrap `app`, for HTTP requests and WebSocket handshakes alike."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        try:
            response = await run_in_threadpool(_authorize_request, connection)
        except (Bot0Error, HTTPException) as error:
            response = http_messages.build_error_response(error)
            if origins.is_navigation(connection):
                message = error.detail if isinstance(error, HTTPException) else str(error)
                response = PlainTextResponse(message, response.status_code)
        await (response or app)(scope, receive, send)

    return handle_request


def _authorize_request(connection: HTTPConnection) -> Response | None:
    """Return None to pass the request on, or a redirect of the login flow. Raise to refuse it."""
    path = connection.scope["path"]
    origins.require_own_host(connection)
    if path in _API_PATHS or not origins.is_navigation(connection):
        origins.require_same_origin(connection)
    if path == _MANIFEST_PATH:
        return None
    if path.startswith(_LOGIN_PREFIX):
        next_path = connection.query_params.get("next", "").lstrip("/")
        return login.log_in(connection, path.removeprefix(_LOGIN_PREFIX), f"/{next_path}")

    if token := http_messages.get_bearer_token(connection):
        user_id = tokens.authenticate_api_token(token)
    elif ids := login.read_cookie(connection):
        user_id = ids[0]
        # An old browser sends an <img> request with the cookie and no header that names its origin.
        if path == "/graphql" and "mutation" in connection.query_params.get("query", ""):
            raise HTTPException(403, "Send a mutation in the body of a POST request.")
    elif origins.is_navigation(connection) and (redirect := _build_console_redirect(connection)):
        return redirect
    else:
        user_id = None

    if not user_id:
        hint = "A program sends the operator's API token, from `bot0 tokens create`, as a bearer token."
        raise HTTPException(401, f"{login.LOGIN_INSTRUCTIONS} {hint}", {"WWW-Authenticate": "Bearer"})
    if user_id != daemons.get_local_daemon().user_id:
        raise HTTPException(403, "Dagster's UI shows every user's data, so only the operator may use it.")
    return None


def _build_console_redirect(connection: HTTPConnection) -> Response | None:
    """A cookie belongs to one host name. If the console has another, it passes its login on."""
    settings = get_settings()
    url = connection.url
    if url.hostname == urlsplit(settings.gateway_url).hostname or url.port != settings.ui_port:
        return None
    return RedirectResponse(f"{settings.gateway_url}/dagster?{urlencode({'url': url})}", 303)
