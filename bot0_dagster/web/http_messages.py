"""Request size limits, JSON responses, and the HTTP status of each error."""

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import (
    Bot0Error,
    ComposioError,
    DatabaseUnavailableError,
    ForbiddenError,
    NotFoundError,
)

RETRY_AFTER = {"Retry-After": "5"}
_ERROR_STATUSES = {NotFoundError: 404, ForbiddenError: 403, DatabaseUnavailableError: 503}


class ExactJsonResponse(Response):
    """Valid JSON that preserves the text of each number."""

    media_type = "application/json"

    def render(self, content: Json) -> bytes:
        return exact_json.dumps_strict(content).encode()


def build_error_response(error: Bot0Error | HTTPException) -> ExactJsonResponse:
    if isinstance(error, HTTPException):
        return ExactJsonResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ComposioError):
        status = 429 if error.status == 429 else 502 if error.status >= 500 else 400
    else:
        status = _ERROR_STATUSES.get(type(error), 400)
    return ExactJsonResponse({"error": str(error)}, status, RETRY_AFTER if status in (429, 503) else None)


def check_content_length(request: Request, max_bytes: int = limits.BODY_BYTES) -> int:
    """Return an upper bound of the body's size. Reject a Content-Length over `max_bytes` before any read."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        check_size(int(declared), max_bytes)
        return int(declared)
    return max_bytes


async def read_body(request: Request) -> bytes:
    """Return the body. The gateway's spool has already enforced the size limit."""
    return await request.body()


def get_bearer_token(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise HTTPException(413, f"The body is over the limit of {max_bytes // limits.MB} MB.")
