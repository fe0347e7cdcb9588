"""User accounts and API tokens."""

import re
from uuid import UUID

from bot0_dagster.common.text import to_storable
from bot0_dagster.config import split_urls
from bot0_dagster.db import database, signing, tokens, users
from bot0_dagster.errors import Bot0Error, ForbiddenError, NotFoundError
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.models.user import ApiToken, CreatedApiToken, UserIdentity, UserSummary
from bot0_dagster.notifications import sender
from bot0_dagster.services.id_prefix import find_by_id_prefix


def require_operator(principal: Principal) -> None:
    if not users.get_current_user(principal).is_operator:
        raise ForbiddenError("Only the operator may do that.")


def find_user_id(name: str) -> UUID:
    if user_id := users.find_user_id(to_storable(name).lower()):
        return user_id
    raise NotFoundError(f"No user is named {name!r}. `bot0 users` lists them.")


def list_users(principal: Principal) -> list[UserSummary]:
    require_operator(principal)
    with database.confine(OPERATOR):
        return users.list_users()


def save_user(principal: Principal, name: str, targets: str | None = None) -> UserIdentity:
    """Create the user `name` if necessary, and set its notification `targets` unless they are None."""
    require_operator(principal)
    if not re.fullmatch(r"[a-z0-9][a-z0-9.@_-]{0,62}", name):
        raise Bot0Error(f"{name!r} must be up to 63 lowercase letters, digits and any of . @ _ -")
    if name == users.OPERATOR_NAME:
        raise Bot0Error(f"{name} is the operator, whose notification targets are set by BOT0_NOTIFY.")
    if any(map(sender.validate_url, split_urls(targets or ""))):
        raise Bot0Error("The notification targets must be Apprise URLs.")
    with database.confine(OPERATOR):
        return users.upsert_user(name, targets)


def create_token(principal: Principal, label: str = "", for_user: str | None = None) -> CreatedApiToken:
    """Create a token for `principal`. Only the operator may name another owner in `for_user`."""
    if for_user is None:
        return tokens.create_api_token(users.get_current_user_id(principal), to_storable(label))
    require_operator(principal)
    with database.confine(OPERATOR):
        return tokens.create_api_token(find_user_id(for_user), to_storable(label))


def list_tokens(principal: Principal) -> list[ApiToken]:
    return tokens.list_api_tokens(users.get_current_user_id(principal))


def revoke_token(principal: Principal, token_id: str) -> ApiToken:
    owned = list_tokens(principal)
    token = find_by_id_prefix("token", token_id, lambda low, high: [t for t in owned if low <= t.id <= high])
    tokens.delete_api_token(token.id)
    return token


def build_login_url(principal: Principal) -> str:
    return signing.build_login_url(users.get_current_user_id(principal))
