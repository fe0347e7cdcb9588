"""Queries on the token with which a running poll calls the Composio proxy. Only its digest is stored."""

import hashlib
import json
import secrets
from dataclasses import asdict, dataclass, field
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.poll import PollFailure

TOKEN_PREFIX = "bot0_poll_"
_MAX_MESSAGES = 20


@dataclass(frozen=True, kw_only=True)
class PollScope:
    """What a token may call besides the read-only tools."""

    named_tools: list[str]
    is_dry_run: bool


@dataclass(frozen=True, kw_only=True)
class ProxyUsage:
    """The outcomes of the calls that were made with a token."""

    success_count: int = 0
    refusals: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    last_failure: PollFailure | None = None


def create_token(user_id: UUID, lifetime_seconds: float, scope: PollScope) -> str:
    """Return a new token. It expires only if its poller dies, and this call also deletes such tokens."""
    token = TOKEN_PREFIX + secrets.token_hex(32)
    database.execute(
        """
        WITH expired AS (DELETE FROM ctx0_poll_tokens WHERE digest IN (
            SELECT digest FROM ctx0_poll_tokens WHERE expires_at < now() - interval '1 h'
            FOR UPDATE SKIP LOCKED))
        INSERT INTO ctx0_poll_tokens (digest, user_id, expires_at, named_tools, is_dry_run)
        VALUES (%(digest)s, %(user)s, now() + make_interval(secs => %(seconds)s), %(tools)s, %(dry_run)s)
        """,
        digest=_hash_token(token),
        user=user_id,
        seconds=lifetime_seconds,
        tools=scope.named_tools,
        dry_run=scope.is_dry_run,
    )
    return token


def authenticate_token(token: str) -> UUID | None:
    """Return the id of the token's user, or None if the token is unknown or has expired."""
    query = "SELECT user_id FROM ctx0_poll_tokens WHERE digest = %(digest)s AND expires_at > now()"
    user_id: UUID | None = database.fetch_value(query, digest=_hash_token(token))
    return user_id


def get_scope(token: str) -> PollScope | None:
    """Return the token's scope, or None if its poll has ended."""
    query = "SELECT named_tools, is_dry_run FROM ctx0_poll_tokens WHERE digest = %(digest)s"
    row = database.fetch_row(query, digest=_hash_token(token))
    return PollScope(**row) if row else None


def record_success(token: str) -> None:
    query = "UPDATE ctx0_poll_tokens SET successes = successes + 1 WHERE digest = %(digest)s"
    database.execute(query, digest=_hash_token(token))


def record_refusal(token: str, message: str) -> None:
    """Record a call that the proxy did not forward."""
    database.execute(
        """
        UPDATE ctx0_poll_tokens SET refusals = (refusals || %(message)s::text)[:%(limit)s]
        WHERE digest = %(digest)s
        """,
        digest=_hash_token(token),
        message=message,
        limit=_MAX_MESSAGES,
    )


def record_failure(token: str, failure: PollFailure) -> None:
    database.execute(
        """
        UPDATE ctx0_poll_tokens
        SET failures = (failures || %(message)s::text)[:%(limit)s], last_failure = %(failure)s::jsonb
        WHERE digest = %(digest)s
        """,
        digest=_hash_token(token),
        message=failure.message,
        failure=json.dumps(asdict(failure)),
        limit=_MAX_MESSAGES,
    )


def delete_token(token: str) -> ProxyUsage:
    """Delete the token, and return the outcomes of its calls."""
    row = database.fetch_row(
        """
        DELETE FROM ctx0_poll_tokens WHERE digest = %(digest)s
        RETURNING successes AS success_count, refusals, failures, last_failure::text
        """,
        digest=_hash_token(token),
    )
    if not row:
        return ProxyUsage()
    last_failure = row.pop("last_failure")
    return ProxyUsage(**row, last_failure=last_failure and PollFailure(**json.loads(last_failure)))


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
