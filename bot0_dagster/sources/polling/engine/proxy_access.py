"""Gives a poll the Composio proxy's URL and a token that is valid while the poll runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from uuid import UUID

from bot0_dagster.config import get_settings
from bot0_dagster.db import poll_tokens
from bot0_dagster.db.poll_tokens import PollScope, ProxyUsage

# Set by a command that serves the proxy itself, because no gateway is running.
temporary_proxy_url: ContextVar[str | None] = ContextVar("temporary_proxy_url", default=None)


@dataclass(kw_only=True)
class ProxyGrant:
    env: dict[str, str]
    # Set when the grant ends.
    usage: ProxyUsage = field(default_factory=ProxyUsage)


@contextmanager
def grant_proxy_access(user_id: UUID, scope: PollScope, lifetime_seconds: float) -> Iterator[ProxyGrant]:
    token = poll_tokens.create_token(user_id, lifetime_seconds, scope)
    url = temporary_proxy_url.get() or get_settings().gateway_url
    grant = ProxyGrant(env={"PROXY_URL": url, "SESSION_TOKEN": token})
    try:
        yield grant
    finally:
        grant.usage = poll_tokens.delete_token(token)
