"""The login cookie, which the console and Dagster's UI share."""

from uuid import UUID, uuid4

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response

from bot0_dagster.db import daemons, signing

LOGIN_INSTRUCTIONS = "Open the link that `bot0 up` printed, or run `bot0 console` for another."


def verify_link(purpose: signing.Purpose, key: str) -> list[UUID]:
    if ids := signing.verify_token(purpose, key):
        return ids
    raise HTTPException(403, "This link has expired. `bot0 console` prints one that logs you in.")


def log_in(connection: HTTPConnection, key: str, next_url: str = "/") -> Response:
    """Exchange the `key` of a login link for the cookie, and redirect to `next_url`."""
    [user_id] = verify_link("login", key)
    response = RedirectResponse(next_url, 303)
    max_age = int(signing.LIFETIMES["cookie"].total_seconds())
    is_secure = connection.headers.get("x-forwarded-proto") == "https"
    cookie = signing.sign_ids("cookie", user_id, uuid4())
    response.set_cookie(_get_cookie_name(), cookie, max_age, secure=is_secure, httponly=True)
    return response


def read_cookie(connection: HTTPConnection) -> list[UUID] | None:
    """Return the ids of the user and of the login, or None without a valid cookie."""
    return signing.verify_token("cookie", connection.cookies.get(_get_cookie_name(), ""))


def _get_cookie_name() -> str:
    """Cookies ignore ports, and a machine may run several daemons."""
    return f"bot0-{daemons.get_local_daemon().id.hex[:8]}"
