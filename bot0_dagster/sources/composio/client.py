"""Composio's REST API. Its SDK takes seconds to import and sends telemetry, so this uses plain requests."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, redact_secrets, to_storable, truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error, ComposioError
from bot0_dagster.sources.composio.resources import AccountLink, AccountToolkit, ConnectedAccount

if TYPE_CHECKING:
    from requests import Response
    from tenacity import RetryCallState

_API_PATH = "/api/v3.1"
_MAX_ATTEMPTS = 3
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 10
_TIMEOUT_SECONDS = 30
_EXECUTE_TIMEOUT_SECONDS = 120
_PAGE_SIZE = 50
_MAX_MESSAGE_CHARS = 500


class ToolFailedError(ComposioError):
    """A tool ran and failed. Composio passes on the upstream service's message, and no status or code."""

    code = "composio_tool_failed"

    def __init__(self, slug: str, upstream_message: str) -> None:
        super().__init__(_sanitize_message(f"{slug} failed: {upstream_message}"), 502)
        self.upstream_message = upstream_message


def send_request(method: str, *path: str, body: Json = None, **query: str | int | None) -> Json:
    """Return the JSON response, retrying after a transient error.

    Composio does not deduplicate tool executions, so one is retried only after a 429.
    """
    import tenacity

    is_execution = path[:2] == ("tools", "execute")

    def is_transient(error: BaseException) -> bool:
        if not isinstance(error, ComposioError) or (error.retry_after or 0) > _MAX_RETRY_SECONDS:
            return False
        return error.status == 429 or (not is_execution and (error.status >= 500 or error.status == 408))

    send_with_retries = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
        wait=_compute_retry_delay,
        reraise=True,
    )
    timeout = _EXECUTE_TIMEOUT_SECONDS if is_execution else _TIMEOUT_SECONDS
    return send_with_retries(_send_attempt, method, path, body, query, timeout)


def list_items(*path: str, limit: int = _PAGE_SIZE, **query: str | None) -> Iterator[Json]:
    """Yield the items of every page, of `limit` items each. Stop if a cursor repeats."""
    cursors: list[str | None] = [None]
    while True:
        page = send_request("GET", *path, limit=limit, cursor=cursors[-1], **query)
        yield from page.get("items") or []
        if (cursor := page.get("next_cursor") or None) in cursors:
            return
        cursors.append(cursor)


def execute_tool(
    slug: str, arguments: Json, user_id: str, account_id: str | None = None, version: str | None = None
) -> Json:
    """Run a tool, and return the whole response. Raise ToolFailedError if it is not `successful`."""
    optional = {"connected_account_id": account_id, "version": version}
    body = {"arguments": arguments, "user_id": user_id}
    body |= {key: value for key, value in optional.items() if value}
    response = send_request("POST", "tools", "execute", slug, body=body)
    if response.get("successful") is False:
        raise ToolFailedError(slug, str(response.get("error") or "no cause was given"))
    return response


def list_accounts(user_id: str) -> list[ConnectedAccount]:
    return [
        ConnectedAccount(
            id=item.get("id"),
            status=item.get("status"),
            status_reason=item.get("status_reason"),
            toolkit=AccountToolkit(slug=(item.get("toolkit") or {}).get("slug")),
        )
        for item in list_items("connected_accounts", user_ids=user_id)
    ]


def validate_account(user_id: str, account_id: str | None) -> None:
    if account_id and account_id not in [account.id for account in list_accounts(user_id)]:
        raise Bot0Error(f"{account_id} is not an account of yours. `bot0 native accounts` lists them.")


def create_account_link(user_id: str, auth_config_id: str) -> AccountLink:
    body = {"auth_config_id": auth_config_id, "user_id": user_id}
    response = send_request("POST", "connected_accounts", "link", body=body)
    return AccountLink(
        redirect_url=response.get("redirect_url"),
        connected_account_id=response.get("connected_account_id"),
        expires_at=response.get("expires_at"),
    )


def _compute_retry_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    retry_after = error.retry_after if isinstance(error, ComposioError) else None
    return retry_after or _FIRST_RETRY_SECONDS * 2.0 ** (state.attempt_number - 1)


def _send_attempt(
    method: str, path: tuple[str, ...], body: Json, query: Mapping[str, str | int | None], timeout: int
) -> Json:
    import requests

    settings = get_settings()
    if not (api_key := settings.composio_api_key):
        raise Bot0Error("Composio needs COMPOSIO_API_KEY in .env.")
    for segment in path:
        if not re.fullmatch(r"[\w-]{1,200}", segment, re.ASCII):
            raise Bot0Error(f"{segment!r} is not a Composio slug or id.")
    base_url = settings.composio_base_url.rstrip("/")
    try:
        response = requests.request(
            method,
            f"{base_url.removesuffix(_API_PATH)}{_API_PATH}/{'/'.join(path)}",
            params=query,
            data=None if body is None else exact_json.dumps(body, ascii_only=True),
            headers={"x-api-key": api_key, "Content-Type": "application/json"},
            timeout=timeout,
            allow_redirects=False,
        )
    except requests.RequestException as error:
        raise ComposioError(_sanitize_message(f"Composio is unavailable: {error}"), 503) from error
    return _parse_response(response)


def _parse_response(response: Response) -> Json:
    status = response.status_code
    try:
        body = exact_json.loads(response.content or b"{}")
    except ValueError:
        body = None
    if status < 300 and isinstance(body, dict):
        return body
    # An error is an object under `error`, a bare `message`, or an HTML page from an intermediate proxy.
    cause = body.get("error", body) if isinstance(body, dict) else f"{response.reason}, and not JSON"
    if isinstance(cause, dict):
        cause = " ".join(str(cause[key]) for key in ("message", "errors", "suggested_fix") if cause.get(key))
    header = response.headers.get("Retry-After", "")
    retry_after = int(header) if header.isdecimal() else None
    hint = f" Try again in {retry_after} s." if retry_after else ""
    message = _sanitize_message(f"Composio returned {status}: {cause}{hint}")
    raise ComposioError(message, status if status >= 400 else 502, retry_after)


def _sanitize_message(message: str) -> str:
    """Return `message` as one short, storable line without the API key."""
    redacted = redact_secrets(message, [get_settings().composio_api_key or ""])
    return to_storable(truncate_end(collapse_whitespace(redacted), _MAX_MESSAGE_CHARS))
