"""Checks of the `Host`, `Origin` and `Sec-Fetch-*` headers, against DNS rebinding and cross-site requests."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from bot0_dagster.config import get_settings


def require_own_host(connection: HTTPConnection) -> None:
    if not _is_own_host(connection.headers.get("host", "")):
        raise HTTPException(
            421, "The Host header does not name this server. To allow it, set BOT0_PUBLIC_URL."
        )


def require_same_origin(connection: HTTPConnection) -> None:
    """Refuse a browser's request from another origin. Another port of the same host is another origin."""
    headers = connection.headers
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign or ("origin" in headers and not _is_own_origin(headers["origin"], headers.get("host", ""))):
        raise HTTPException(403, "Cross-origin requests are refused.")


def is_navigation(connection: HTTPConnection) -> bool:
    """Whether a browser is loading the URL as a top-level page."""
    return connection.scope.get("method") == "GET" and connection.headers.get("sec-fetch-dest") == "document"


def _is_own_origin(origin: str, host: str) -> bool:
    # A reverse proxy may terminate TLS and rewrite `Host`.
    authority = origin.lower().partition("://")[2]
    public_authority = urlsplit(get_settings().public_url or "").netloc.lower()
    return authority in (host.lower(), public_authority) and _is_own_host(authority)


def _is_own_host(authority: str) -> bool:
    """Another site can point a DNS name at this machine, but not an IP address."""
    with suppress(ValueError):
        if hostname := urlsplit(f"//{authority}").hostname:
            settings = get_settings()
            names = ("localhost", settings.host.lower(), urlsplit(settings.public_url or "").hostname)
            return hostname in names or bool(ip_address(hostname))
    return False
