"""The webhook subscription through which Composio delivers every instance's events to `/hooks/composio`."""

from bot0_dagster.common.exact_json import Json
from bot0_dagster.config import get_settings
from bot0_dagster.db import composio_instances, database
from bot0_dagster.db.users import User
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.sources.composio import client, receiver
from bot0_dagster.sources.composio.resources import Subscription
from bot0_dagster.sources.webhook.hook import NO_PUBLIC_URL_WARNING, build_hook_url

_REQUIRED_EVENTS = (receiver.TRIGGER_MESSAGE, receiver.TRIGGER_DISABLED, receiver.ACCOUNT_EXPIRED)


def create_subscription(replace: bool = False) -> Subscription:
    """Point the project's one subscription at this gateway. One with a foreign URL needs `replace`."""
    if not get_settings().public_url:
        raise Bot0Error(f"Composio has no URL to deliver to. {NO_PUBLIC_URL_WARNING}")
    url = build_hook_url(receiver.HOOK_NAME)
    with database.confine(OPERATOR):
        stored = composio_instances.get_subscription()
        remote: Json = next(client.list_items("webhook_subscriptions"), {})
        if remote and not replace and remote["webhook_url"] not in (url, stored and stored.url):
            raise Bot0Error(
                f"This Composio project delivers to {remote['webhook_url']}, which may be another app. Use a "
                "separate project for bot0, or replace that URL with `bot0 native subscribe --replace`."
            )
        enabled_events = sorted({*_REQUIRED_EVENTS, *remote.get("enabled_events", [])})
        body = {"webhook_url": url, "version": "V3", "enabled_events": enabled_events}
        if remote:
            remote |= client.send_request("PATCH", "webhook_subscriptions", remote["id"], body=body)
        else:
            remote = client.send_request("POST", "webhook_subscriptions", body=body)
        composio_instances.save_subscription(remote["id"], url, remote.get("secret"))
        if not receiver.list_secrets():
            raise Bot0Error(
                "Composio did not send the subscription's secret. Set COMPOSIO_WEBHOOK_SECRET in .env."
            )
    return Subscription(id=remote["id"], url=url, enabled_events=enabled_events)


def ensure_subscription(user: User) -> list[str]:
    """Create the subscription if `user` is the operator. Return any failure as a warning."""
    if not get_settings().public_url:
        return [NO_PUBLIC_URL_WARNING]
    try:
        if user.is_operator:
            create_subscription()
    except Bot0Error as error:
        return [str(error)]
    return []
