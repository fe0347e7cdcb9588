"""Signed tokens for the console's links and cookies."""

import hmac
from datetime import timedelta
from typing import Literal
from uuid import UUID

from itsdangerous import BadData, URLSafeTimedSerializer

from bot0_dagster.common.once import once_per_process
from bot0_dagster.config import get_settings
from bot0_dagster.db import database

Purpose = Literal["login", "cookie", "form", "approval"]

# An approval link is also useless once its request is decided or has expired.
LIFETIMES = {"login": timedelta(1), "cookie": timedelta(30), "form": timedelta(30), "approval": timedelta(7)}


def sign_ids(purpose: Purpose, *ids: UUID) -> str:
    return _load_serializer().dumps([id_.hex for id_ in ids], salt=purpose)


def verify_token(purpose: Purpose, token: str) -> list[UUID] | None:
    """Return the ids in `token`, or None if it is invalid, expired or signed for another `purpose`."""
    max_age = int(LIFETIMES[purpose].total_seconds())
    try:
        return [UUID(digits) for digits in _load_serializer().loads(token, max_age, salt=purpose)]
    except BadData:
        return None


def build_login_url(user_id: UUID) -> str:
    return f"{get_settings().gateway_url}/login/{sign_ids('login', user_id)}"


def build_approval_url(user_id: UUID, approval_id: UUID) -> str:
    return f"{get_settings().hooks_url}/decide/{sign_ids('approval', user_id, approval_id)}"


def derive_tunnel_key() -> bytes:
    """Return the key with which the daemons of this database authenticate each other."""
    return hmac.digest(_load_serializer().secret_key, b"tunnel", "sha256")


@once_per_process
def _load_serializer() -> URLSafeTimedSerializer:
    # The first query applies pending migrations. The key is read on a separate connection, since row-level
    # security hides it from a user's.
    database.get_server_version()
    with database.connect() as connection:
        [row] = connection.execute("SELECT key FROM ctx0_signing_key").fetchall()
    return URLSafeTimedSerializer(row["key"])
