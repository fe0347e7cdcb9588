"""Queries on ctx0_notifications. A notification commits with the change it reports, and is sent later."""

from datetime import datetime
from uuid import UUID

from bot0_dagster.db import daemons, database, signals, users
from bot0_dagster.models.notification import Notification, NotificationKind, UnsentNotifications
from bot0_dagster.models.principal import Principal

_COLUMNS = "id, user_id, title, body, delivered_to, attempts, created_at"


def add_notification(
    trigger_id: UUID | None,
    kind: NotificationKind,
    title: str,
    body: str,
    once: str | None = None,
    user_id: UUID | None = None,
) -> None:
    """Queue a notification, unless its user already has one with the deduplication key `once`.

    The user is the owner of `trigger_id`. With no trigger, it is `user_id`, or by default the operator.
    """
    if database.execute(
        """
        INSERT INTO ctx0_notifications (user_id, trigger_id, kind, title, body, once)
        SELECT user_id, %(id)s, %(kind)s, %(title)s, %(body)s, %(once)s FROM (
            SELECT user_id FROM ctx0_triggers WHERE id = %(id)s
            UNION ALL SELECT %(user)s WHERE %(id)s::uuid IS NULL) AS owner
        ON CONFLICT DO NOTHING
        """,
        id=trigger_id,
        user=user_id or daemons.get_local_daemon().user_id,
        kind=kind,
        title=title,
        body=body,
        once=once,
    ):
        signals.send("notifications")


def list_recipients(once: str) -> list[UUID]:
    """Return the users who have a notification with the deduplication key `once`."""
    return database.fetch_column(
        """
        SELECT id FROM users u
        WHERE EXISTS (SELECT FROM ctx0_notifications WHERE user_id = u.id AND once = %(once)s)
        """,
        once=once,
    )


def claim_next_notification(lease_seconds: int, operator_has_targets: bool) -> Notification | None:
    """Lease a due notification whose user has a target. Those with the fewest attempts come first.

    If its sender dies, it is due again after `lease_seconds`.
    """
    return database.fetch_optional(
        Notification,
        f"""
        WITH reachable AS (
            SELECT id FROM users WHERE notify <> '' OR (name = %(operator)s AND %(operator_has_targets)s))
        UPDATE ctx0_notifications
        SET attempts = attempts + 1, next_attempt_at = now() + make_interval(secs => %(seconds)s)
        WHERE id = (
            SELECT id FROM ctx0_notifications
            WHERE sent_at IS NULL AND next_attempt_at <= now()
                AND EXISTS (SELECT FROM reachable) AND user_id = ANY(ARRAY(SELECT id FROM reachable))
            ORDER BY attempts, id LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING {_COLUMNS}
        """,
        seconds=lease_seconds,
        operator=users.OPERATOR_NAME,
        operator_has_targets=operator_has_targets,
    )


def record_delivery_attempt(
    notification_id: int, delivered_to: list[str], error: str | None, retry_seconds: float
) -> None:
    """Mark the notification as sent or, if there is an `error`, as due again after `retry_seconds`."""
    database.execute(
        """
        UPDATE ctx0_notifications SET delivered_to = %(delivered_to)s, last_error = %(error)s,
            next_attempt_at = now() + make_interval(secs => %(retry_seconds)s),
            sent_at = CASE WHEN %(error)s::text IS NULL THEN now() END
        WHERE id = %(id)s
        """,
        id=notification_id,
        delivered_to=delivered_to,
        error=error,
        retry_seconds=retry_seconds,
    )


def count_unsent(principal: Principal) -> UnsentNotifications:
    return database.fetch_one(
        UnsentNotifications,
        """
        SELECT count(*) AS total, max(last_error) AS error FROM ctx0_notifications
        WHERE sent_at IS NULL AND user_id = %(user)s
        """,
        user=users.get_current_user_id(principal),
    )


def list_alerts_since(since: datetime) -> list[Notification]:
    """Return the alerts after `since` among the latest 100 notifications, oldest first."""
    return database.fetch_all(
        Notification,
        f"""
        SELECT {_COLUMNS} FROM (SELECT * FROM ctx0_notifications ORDER BY id DESC LIMIT 100) AS latest
        WHERE kind = 'alert' AND created_at > %(since)s ORDER BY created_at
        """,
        since=since,
    )
