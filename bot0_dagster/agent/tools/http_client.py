"""Sends the requests of `http_request`. It connects to the address that it checked, for each redirect too."""

import asyncio
import socket
import ssl
from contextlib import suppress
from functools import cache
from ipaddress import ip_address

import httpx2

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.common import limits
from bot0_dagster.config import get_settings
from bot0_dagster.errors import ToolError
from bot0_dagster.models.hosts import Origin, is_public_address
from bot0_dagster.models.taint import Taint

_TIMEOUT_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 10
_MAX_REDIRECTS = 10
# These header prefixes could route a request to another host, path or method than the checked one.
_ROUTING_HEADERS = (
    "host",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded",
)


def get_request_risk(attempt: AttemptState, url: str) -> str | None:
    """Return why a request to `url` needs approval, or None. Raise ToolError for an unlisted private host."""
    origin = Origin.from_url(str(httpx2.URL(url)))
    if not _is_unlisted_host(attempt, origin) or _may_call_any_host(attempt):
        return None
    reason = f"the trigger does not name {origin.host}"
    return f"{reason}, and {attempt.taint.describe_risk()}" if attempt.claim.is_trusted else reason


async def fetch_url(
    attempt: AttemptState, method: str, url: str, headers: dict[str, str], body: str | None
) -> str:
    """Return the status and the start of the body of the final response."""
    allowed_headers = {
        name: value for name, value in headers.items() if not name.lower().startswith(_ROUTING_HEADERS)
    }
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await _follow_redirects(attempt, method, httpx2.URL(url), allowed_headers, body)
    except TimeoutError:
        raise ToolError(f"No complete answer within {_TIMEOUT_SECONDS} s.") from None


async def _follow_redirects(
    attempt: AttemptState, method: str, url: httpx2.URL, headers: dict[str, str], body: str | None
) -> str:
    origin = first_origin = Origin.from_url(str(url))
    mode = attempt.permissions.permission_mode
    follows_any_redirect = mode == "dangerously_auto" or (mode == "auto" and _may_call_any_host(attempt))
    for redirect_count in range(_MAX_REDIRECTS + 1):
        addresses = await _resolve_host(origin)
        # In the mode `ask`, a person has approved the first origin.
        if mode == "auto" or (mode == "ask" and origin != first_origin):
            for address in addresses:
                _check_address(attempt, origin, address)
        request_headers = await _build_headers(attempt, method, url, headers)
        response, text = await _send_request(method, url, request_headers, body, addresses)
        if not response.has_redirect_location:
            redirect_note = f", after a redirect, from {method} {url}" if redirect_count else ""
            return f"HTTP {response.status_code}{redirect_note}\n{text}"
        url = url.join(response.headers["location"])
        if response.status_code not in (307, 308):
            method, body = "HEAD" if method == "HEAD" else "GET", None
        if (origin := Origin.from_url(str(url))) != first_origin:
            headers = {}
            if not follows_any_redirect and _is_unlisted_host(attempt, origin):
                raise ToolError(f"Not followed: it redirects to {url}. Request that if you need it.")
    raise ToolError(f"More than {_MAX_REDIRECTS} redirects.")


def _may_call_any_host(attempt: AttemptState) -> bool:
    """Return whether the mode `auto` allows a request to a public host that the trigger does not list."""
    return attempt.claim.is_trusted and not attempt.taint.describe_risk()


def _is_unlisted_host(attempt: AttemptState, origin: Origin) -> bool:
    """The host name is not resolved here, since a DNS query alone can leak data."""
    with suppress(ValueError):
        _check_address(attempt, origin, "127.0.0.1" if origin.host == "localhost" else origin.host)
    return not any(rule.matches_origin(origin) for rule in attempt.permissions.host_rules)


def _check_address(attempt: AttemptState, origin: Origin, address: str) -> None:
    is_listed = any(rule.matches_exactly(origin) for rule in attempt.permissions.host_rules)
    if not is_public_address(ip_address(address)) and not is_listed:
        raise ToolError(f"{origin.host} is refused: it is a private address that the trigger does not list.")


async def _resolve_host(origin: Origin) -> list[str]:
    entries = await asyncio.get_running_loop().getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    return [str(socket_address[0]) for *_, socket_address in entries]


async def _build_headers(
    attempt: AttemptState, method: str, url: httpx2.URL, model_headers: dict[str, str]
) -> httpx2.Headers:
    """Add the credentials that are bound to `url`. The response to such a request is local data."""
    headers = httpx2.Headers({"Accept-Encoding": "identity", "User-Agent": "bot0"})
    headers.update(model_headers)
    headers["Host"] = url.netloc.decode()
    for binding in attempt.permissions.bindings:
        if binding.matches_request(method, str(url)):
            if not (secret := get_settings().get_variable(binding.variable)):
                raise ToolError(f"The secret for {binding.prefix} is not set in .env.")
            headers.update(binding.build_headers(secret))
            taint = Taint(local_source=f"its account at {Origin.from_url(str(url)).host}")
            await asyncio.to_thread(attempt.add_taint, taint)
    return headers


async def _send_request(
    method: str, url: httpx2.URL, headers: httpx2.Headers, body: str | None, addresses: list[str]
) -> tuple[httpx2.Response, str]:
    """Send the request to the first of `addresses` that accepts a connection."""
    host, timeout = Origin.from_url(str(url)).host, httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_SECONDS)
    async with httpx2.AsyncClient(verify=_get_ssl_context(), trust_env=False, timeout=timeout) as client:
        for address in addresses:
            stream = client.stream(
                method,
                url.copy_with(host=address),
                headers=headers,
                content=body,
                extensions={"sni_hostname": host},
            )
            try:
                async with stream as response:
                    return response, await _read_body(response)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                last_error = error
    raise ToolError(f"Cannot connect to {host}: {last_error}")


async def _read_body(response: httpx2.Response) -> str:
    """Read only enough to exceed the length of a tool result, which is then marked as truncated."""
    text = ""
    async for chunk in response.aiter_text():
        if len(text := text + chunk) > 2 * limits.TOOL_RESULT_CHARS:
            break
    return text


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
