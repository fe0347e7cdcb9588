"""Delivers notifications to their users' targets, through Apprise."""

import hashlib
from uuid import UUID

from bot0_dagster.common.text import truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.db import outbox, users

NO_TARGET_WARNING = "BOT0_NOTIFY is not set, so notifications wait. Put an Apprise URL in .env."

_LEASE_SECONDS = 120
_MAX_RETRY_SECONDS = 900
_MAX_BODY_CHARS = 8_000


def deliver_outbox() -> None:
    """Send every due notification. Those of a user with no target stay in the outbox."""
    while notification := outbox.claim_next_notification(_LEASE_SECONDS, bool(get_settings().notify_urls)):
        delivered = set(notification.delivered_to)
        errors = send_to_targets(notification.user_id, notification.title, notification.body, delivered)
        retry_seconds = min(2 ** min(notification.attempts, 20), _MAX_RETRY_SECONDS)
        outbox.record_delivery_attempt(
            notification.id, sorted(delivered), " ".join(errors) or None, retry_seconds
        )


def send_to_targets(user_id: UUID, title: str, body: str, delivered: set[str]) -> list[str]:
    """Send to each target whose hash is not in `delivered`, add those that accept, and return the errors."""
    urls = users.get_user(user_id).notify_urls
    errors = [] if urls else ["BOT0_NOTIFY is not set, so nothing was sent. Put an Apprise URL in .env."]
    for number, url in enumerate(urls, 1):
        url_hash = hashlib.sha256(url.encode()).hexdigest()[:16]
        if url_hash not in delivered and (error := send_notification(url, title, body)):
            errors.append(f"{describe_target(number, url)} {error}.")
        else:
            delivered.add(url_hash)
    return errors


def send_notification(url: str, title: str, body: str) -> str | None:
    """Send plain text to the target `url`. Return the error, or None on success."""
    from apprise import Apprise, NotifyFormat

    if error := validate_url(url):
        return error
    is_sent = Apprise(url).notify(truncate_end(body, _MAX_BODY_CHARS), title, body_format=NotifyFormat.TEXT)
    return None if is_sent else "could not be reached, or refused the message"


def validate_url(url: str) -> str | None:
    """Return the error if Apprise does not support `url`, and otherwise None."""
    from apprise import Apprise

    return None if Apprise().add(url) else "is not an Apprise URL"


def describe_target(number: int, url: str) -> str:
    """Identify a target by its position and scheme only, since the rest of `url` is usually a secret."""
    scheme, separator, _ = url.partition("://")
    return f"Target {number} of BOT0_NOTIFY" + (f" ({scheme})" if separator else "")
