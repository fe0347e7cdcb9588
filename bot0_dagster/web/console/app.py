"""Assembles the console's application, with its login routes and error pages."""

import re
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from bot0_dagster.config import LOOPBACK, get_settings
from bot0_dagster.db import signing, users
from bot0_dagster.errors import Bot0Error
from bot0_dagster.web import http_messages, login
from bot0_dagster.web.authentication import CurrentPrincipal
from bot0_dagster.web.console import access, approval_pages, pages, trigger_form
from bot0_dagster.web.console.rendering import CONSOLE_DIRECTORY, render_page

_login_router = APIRouter(route_class=access.LoginLinkRoute)
_dagster_router = APIRouter(route_class=access.LoginRequiredRoute)


@_login_router.get("/login/{key}")
def log_in(request: Request, key: str) -> Response:
    return login.log_in(request, key)


@_dagster_router.get("/dagster")
def log_in_to_dagster(principal: CurrentPrincipal, url: str) -> Response:
    """Forward the login to Dagster's UI, at a `url` whose host name the cookie does not cover."""
    port = get_settings().ui_port
    if not (match := re.fullmatch(rf"(http://(?:127\.0\.0\.1|localhost):{port})(/.*)", url)):
        raise Bot0Error(f"`url` must be a page of Dagster's UI, at http://{LOOPBACK}:{port}.")
    key = signing.sign_ids("login", users.get_current_user_id(principal))
    return RedirectResponse(f"{match[1]}/login/{key}?{urlencode({'next': match[2]})}", 303)


app = FastAPI(openapi_url=None)
for router in (
    _login_router,
    _dagster_router,
    pages.router,
    approval_pages.inbox_router,
    approval_pages.link_router,
    trigger_form.router,
):
    app.include_router(router)
app.mount("/static", StaticFiles(directory=CONSOLE_DIRECTORY / "static"))


@app.exception_handler(Bot0Error)
@app.exception_handler(HTTPException)
def _handle_error(request: Request, error: Bot0Error | HTTPException) -> Response:
    message = error.detail if isinstance(error, HTTPException) else str(error)
    return render_page(
        request, "error", http_messages.build_error_response(error).status_code, message=message
    )


@app.exception_handler(RequestValidationError)
def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return render_page(request, "error", 422, message=f"Bad {first['loc'][-1]}: {first['msg']}.")
