"""Queries on users."""

from dataclasses import dataclass, field
from uuid import UUID

from bot0_dagster.config import get_settings, split_urls
from bot0_dagster.db import daemons, database
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.user import UserIdentity, UserSummary

OPERATOR_NAME = "local"


@dataclass(frozen=True, kw_only=True)
class User:
    """A row of `users`. It is never returned to a client, since `notify` contains credentials."""

    id: UUID
    name: str
    notify: str = field(repr=False)
    composio_user_id: str | None

    @property
    def is_operator(self) -> bool:
        return self.name == OPERATOR_NAME

    @property
    def notify_urls(self) -> list[str]:
        return get_settings().notify_urls if self.is_operator else split_urls(self.notify)

    @property
    def composio_id(self) -> str:
        configured_id = get_settings().get_variable("COMPOSIO_USER_ID") if self.is_operator else None
        return configured_id or self.composio_user_id or str(self.id)


def get_current_user_id(principal: Principal) -> UUID:
    """Return the id of the user that `principal` represents."""
    return principal.user_id or daemons.get_local_daemon().user_id


def get_current_user(principal: Principal) -> User:
    return get_user(get_current_user_id(principal))


def get_user(user_id: UUID) -> User:
    query = "SELECT id, name, notify, composio_user_id FROM users WHERE id = %(id)s"
    return database.fetch_one(User, query, id=user_id)


def find_user_id(name: str) -> UUID | None:
    user_id: UUID | None = database.fetch_value("SELECT id FROM users WHERE name = %(name)s", name=name)
    return user_id


def list_users() -> list[UserSummary]:
    return database.fetch_all(
        UserSummary,
        """
        SELECT id, name, (SELECT count(*) FROM ctx0_triggers WHERE user_id = u.id) AS triggers
        FROM users u ORDER BY created_at, name
        """,
    )


def upsert_user(name: str, notify: str | None) -> UserIdentity:
    """Insert a user, or update the notification targets of an existing one unless `notify` is None."""
    return database.fetch_one(
        UserIdentity,
        """
        INSERT INTO users AS u (name, notify) VALUES (%(name)s, coalesce(%(notify)s, ''))
        ON CONFLICT (name) DO UPDATE SET notify = coalesce(%(notify)s, u.notify) RETURNING id, name
        """,
        name=name,
        notify=notify,
    )
