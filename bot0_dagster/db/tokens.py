"""Queries on API tokens. Only the SHA-256 digest of a token is stored."""

import hashlib
import secrets
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.user import ApiToken, CreatedApiToken

_TOKEN_PREFIX = "bot0_api_"
_COLUMNS = "id, label, created_at, last_used_at"


def create_api_token(user_id: UUID, label: str) -> CreatedApiToken:
    token = _TOKEN_PREFIX + secrets.token_hex(32)
    record = database.fetch_one(
        ApiToken,
        f"""
        INSERT INTO ctx0_api_tokens (user_id, digest, label) VALUES (%(user)s, %(digest)s, %(label)s)
        RETURNING {_COLUMNS}
        """,
        user=user_id,
        digest=_hash_token(token),
        label=label,
    )
    return CreatedApiToken(**vars(record), token=token)


def list_api_tokens(user_id: UUID) -> list[ApiToken]:
    query = f"SELECT {_COLUMNS} FROM ctx0_api_tokens WHERE user_id = %(user)s ORDER BY created_at"
    return database.fetch_all(ApiToken, query, user=user_id)


def delete_api_token(token_id: UUID) -> None:
    database.execute("DELETE FROM ctx0_api_tokens WHERE id = %(id)s", id=token_id)


def authenticate_api_token(token: str) -> UUID | None:
    """Return the id of the token's user, or None. `last_used_at` is updated at most once a minute."""
    user_id: UUID | None = database.fetch_value(
        """
        WITH used AS (UPDATE ctx0_api_tokens SET last_used_at = now() WHERE digest = %(digest)s
                      AND coalesce(last_used_at < now() - interval '1 minute', true))
        SELECT user_id FROM ctx0_api_tokens WHERE digest = %(digest)s
        """,
        digest=_hash_token(token),
    )
    return user_id


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
