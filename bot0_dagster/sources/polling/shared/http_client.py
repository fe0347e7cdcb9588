"""The detectors' HTTP client. It limits the size of a body, and sends configured headers to one host only."""

import os
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from bot0_dagster.common import limits
from bot0_dagster.errors import Bot0Error, HttpError
from bot0_dagster.models.hosts import Origin, is_public_address
from bot0_dagster.sources.polling.poll_failures import SourceError, SourceUnavailableError, iterate_causes
from bot0_dagster.sources.polling.shared.variable_expansion import expand_headers, expand_url

_MAX_REDIRECTS = 10
_CONNECT_TIMEOUT_SECONDS = 10
_USER_AGENT = "Mozilla/5.0 (compatible; bot0)"


@dataclass(frozen=True, kw_only=True)
class HttpResponse:
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    # From the Link header.
    next_url: str | None


def get_ssl_context() -> ssl.SSLContext:
    paths = (os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    return _load_certificates(next(filter(None, paths), DEFAULT_CA_BUNDLE_PATH))


@cache
def _load_certificates(path: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=path)


class _SharedContextAdapter(HTTPAdapter):
    """requests would load the certificates again for each connection, which costs more than a poll."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": get_ssl_context(), "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        pass


class HttpClient(requests.Session):
    """Fetches a configured `url`, and the pages that it links or redirects to.

    `url` and `headers` are option values, in which `${VARIABLE}` is expanded.
    """

    def __init__(self, url: str, headers: Iterable[str], accept: str) -> None:
        super().__init__()
        self.base_url, self.max_redirects = expand_url(url), _MAX_REDIRECTS
        self.headers.update({"User-Agent": _USER_AGENT, "Accept": accept})
        self.mount("https://", _SharedContextAdapter())
        self.hooks["response"].append(_skip_redirect_body)
        self._configured_headers = expand_headers(headers)

    def fetch_url(
        self, url: str | None = None, headers: Mapping[str, str] = {}, body: str | None = None
    ) -> HttpResponse:
        """GET `url`, which defaults to `base_url`, or POST `body` to it."""
        url = url or self.base_url
        headers = {**headers, **(self._configured_headers if self._check_destination(url) else {})}
        try:
            with self.request(
                "GET" if body is None else "POST",
                url,
                headers=headers,
                data=body,
                auth=_keep_authorization if "authorization" in map(str.lower, headers) else None,
                stream=True,
                timeout=(_CONNECT_TIMEOUT_SECONDS, None),
            ) as response:
                if not response.ok:
                    raise _build_status_error(response)
                return HttpResponse(
                    url=response.url,
                    status=response.status_code,
                    headers=response.headers,
                    body=_read_body(response),
                    next_url=response.links.get("next", {}).get("url"),
                )
        except requests.RequestException as error:
            raise _translate_error(error, Origin.from_url(url).host) from error

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """requests calls this for each redirect."""
        if not self._check_destination(prepared_request.url or ""):
            for name in (*self._configured_headers, "Authorization"):
                prepared_request.headers.pop(name, None)

    def _check_destination(self, url: str) -> bool:
        """Return whether `url` gets the configured headers. Raise if a public host leads to a private one."""
        if not self.should_strip_auth(self.base_url, url):  # type: ignore[no-untyped-call]
            return True
        if _is_private_url(url) and not _is_private_url(self.base_url):
            raise SourceError(f"The source leads to {Origin.from_url(url).host}, which is a private address.")
        return False


def _keep_authorization(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """With no `auth`, requests replaces the Authorization header with credentials from a netrc file."""
    return request


def _skip_redirect_body(response: requests.Response, **_: object) -> None:
    """requests would read the whole body, with no limit."""
    if response.is_redirect:
        response.close()


def _read_body(response: requests.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_content(256 * limits.KB):
        body += chunk
        if len(body) > limits.RESPONSE_BYTES:
            raise SourceError(f"The response is over the limit of {limits.RESPONSE_BYTES // limits.MB} MB.")
    if response.status_code not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED) and not body.strip():
        raise SourceUnavailableError("The source's response is empty.")
    return bytes(body)


def _is_private_url(url: str) -> bool:
    try:
        addresses = socket.getaddrinfo(Origin.from_url(url).host, None)
    except OSError:
        return False
    return not all(is_public_address(ip_address(address[4][0])) for address in addresses)


def _build_status_error(response: requests.Response) -> HttpError:
    error = HttpError(response.status_code, response.reason)
    error.retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
    # GitHub reports a rate limit as 403, with one of these headers.
    if error.retry_after is not None or response.headers.get("X-RateLimit-Remaining") == "0":
        error.retryable = error.retryable or response.status_code == HTTPStatus.FORBIDDEN
    return error


def _parse_retry_after(value: str) -> float | None:
    """Return the delay in seconds that `value` gives as a number or an HTTP date."""
    if value.isdecimal():
        return float(value[:12])
    with suppress(ValueError, TypeError, OverflowError):
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
    return None


def _translate_error(error: requests.RequestException, host: str) -> Bot0Error:
    *_, root_cause = iterate_causes(error)
    if isinstance(error, ValueError | requests.TooManyRedirects | requests.exceptions.SSLError):
        return SourceError(f"Cannot fetch from {host}: {root_cause}")
    return SourceUnavailableError(f"Connection error with {host}: {root_cause}")
