"""Queries on the records of Composio's trigger instances and webhook subscription."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import database
from bot0_dagster.models.trigger import TriggerStatus

_LOCK_NAME = "composio"


@dataclass(frozen=True, kw_only=True)
class InstanceTrigger:
    """A trigger that uses an instance."""

    id: UUID
    name: str
    status: TriggerStatus
    payload_filter: str
    composio_config: dict[str, Json]

    @property
    def is_paused(self) -> bool:
        """Whether its owner stopped it, as opposed to an error."""
        return self.status in ("paused", "disabled")


@dataclass(frozen=True, kw_only=True)
class SubscriptionRecord:
    url: str
    secret: str | None = field(repr=False)


@contextmanager
def lock_instances() -> Iterator[None]:
    """Open a transaction that may change instances. Call Composio before locking any row in it."""
    with database.advisory_lock(_LOCK_NAME):
        database.extend_idle_timeout()
        yield


def is_locked() -> bool:
    """Return whether another transaction holds `lock_instances`."""
    query = "SELECT pg_try_advisory_xact_lock_shared(hashtextextended(%(name)s, 0))"
    return not database.fetch_value(query, name=_LOCK_NAME)


def save_instance(instance_id: str, user_id: UUID, uuid: str | None, account_id: str | None) -> None:
    """Insert or update an instance. A value of None keeps the stored one."""
    database.execute(
        """
        INSERT INTO ctx0_composio_instances AS i VALUES (%(id)s, %(user)s, %(uuid)s, %(account)s)
        ON CONFLICT (id) DO UPDATE
        SET uuid = coalesce(excluded.uuid, i.uuid), account_id = coalesce(excluded.account_id, i.account_id)
        """,
        id=instance_id,
        user=user_id,
        uuid=uuid,
        account=account_id,
    )


def delete_instance(instance_id: str) -> None:
    database.execute("DELETE FROM ctx0_composio_instances WHERE id = %(id)s", id=instance_id)


def get_instance_owners() -> dict[str, UUID]:
    """Return the user id of each instance, by instance id."""
    return dict(database.fetch_tuples("SELECT id, user_id FROM ctx0_composio_instances ORDER BY id"))


def list_instance_triggers(remote_id: str) -> list[InstanceTrigger]:
    """Return the triggers whose instance has `remote_id` as its id, its uuid or its account's id."""
    return database.fetch_all(
        InstanceTrigger,
        """
        SELECT t.id, t.name, t.status, t.payload_filter, t.composio_config
        FROM ctx0_triggers t JOIN ctx0_composio_instances i ON i.id = t.composio_trigger_id
        WHERE %(remote_id)s IN (i.id, i.uuid, i.account_id) ORDER BY t.id
        """,
        remote_id=remote_id,
    )


def get_account_id(trigger_id: UUID) -> str | None:
    account_id: str | None = database.fetch_value(
        """
        SELECT account_id FROM ctx0_composio_instances
        WHERE id = (SELECT composio_trigger_id FROM ctx0_triggers WHERE id = %(id)s)
        """,
        id=trigger_id,
    )
    return account_id


def get_subscription() -> SubscriptionRecord | None:
    return database.fetch_optional(SubscriptionRecord, "SELECT url, secret FROM ctx0_composio_subscription")


def save_subscription(subscription_id: str, url: str, secret: str | None) -> None:
    database.execute(
        """
        WITH replaced AS (DELETE FROM ctx0_composio_subscription WHERE id <> %(id)s)
        INSERT INTO ctx0_composio_subscription AS s VALUES (%(id)s, %(url)s, %(secret)s)
        ON CONFLICT (id) DO UPDATE SET url = excluded.url, secret = coalesce(excluded.secret, s.secret)
        """,
        id=subscription_id,
        url=url,
        secret=secret,
    )
