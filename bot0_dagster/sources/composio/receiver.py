"""The hook `/hooks/composio`: trigger events in three payload versions, and lifecycle events."""

from dataclasses import dataclass

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import to_storable, truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.db import composio_instances
from bot0_dagster.sources.composio import reconciler
from bot0_dagster.sources.event_builder import build_event
from bot0_dagster.sources.webhook.delivery import Delivery, DeliveryRefusedError, HookResponse
from bot0_dagster.sources.webhook.hook import Hook, RoutedEvent
from bot0_dagster.sources.webhook.schemes import standard

HOOK_NAME = "composio"

TRIGGER_MESSAGE = "composio.trigger.message"
TRIGGER_DISABLED = "composio.trigger.disabled"
ACCOUNT_EXPIRED = "composio.connected_account.expired"

# A V2 payload mixes these into the event's data.
_V2_METADATA_KEYS = ("trigger_nano_id", "trigger_id", "connection_nano_id", "connection_id", "user_id")
_MAX_REASON_CHARS = 300


@dataclass(frozen=True)
class _TriggerMessage:
    instance_id: Json
    slug: Json
    data: Json


class ComposioHook(Hook):
    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        """As in Standard Webhooks, but the key is the secret's own text."""
        return standard.verify_with_key(delivery, secret.encode())

    def read_delivery(self, delivery: Delivery) -> RoutedEvent | HookResponse:
        """Route the event to every trigger that shares its instance."""
        if (body := delivery.parsed_body).error or isinstance(body.value, str):
            raise DeliveryRefusedError(400, f"Cannot decode the body: {body.error or 'it is not JSON'}.")
        if delivery.get_field("type") in (TRIGGER_DISABLED, ACCOUNT_EXPIRED):
            _handle_lifecycle_event(delivery)
            return HookResponse({"status": "noted"})
        if not (message := _parse_trigger_message(delivery)):
            return HookResponse({"status": "ignored"})
        # This comes first, so that a deploy cannot commit between the two queries unnoticed.
        is_deploying = composio_instances.is_locked()
        triggers = composio_instances.list_instance_triggers(to_storable(str(message.instance_id)))
        if is_deploying and not triggers:
            raise DeliveryRefusedError(503, "The trigger of this instance may still be deploying.")
        event = build_event(str(message.slug).upper(), message.data, delivery.get_header("webhook-id"))
        return RoutedEvent(event, {trigger.id: trigger.payload_filter for trigger in triggers})


def list_secrets() -> list[str]:
    """Return the valid secrets. During a rotation the variable holds two, separated by a space."""
    secrets = (get_settings().composio_webhook_secret or "").split()
    subscription = composio_instances.get_subscription()
    return [*secrets, subscription.secret] if subscription and subscription.secret else secrets


def _parse_trigger_message(delivery: Delivery) -> _TriggerMessage | None:
    """Parse a V3, V2 or V1 payload."""
    get_field = delivery.get_field
    if get_field("type") == TRIGGER_MESSAGE:
        instance_id, slug = get_field("metadata", "trigger_id"), get_field("metadata", "trigger_slug")
        return _TriggerMessage(instance_id, slug, get_field("data"))
    if get_field("data", "connection_id") and not str(get_field("type")).startswith("composio."):
        instance_id = get_field("data", "trigger_nano_id") or get_field("data", "trigger_id")
        data = {key: value for key, value in get_field("data").items() if key not in _V2_METADATA_KEYS}
        return _TriggerMessage(instance_id, get_field("type"), data)
    if get_field("trigger_name"):
        return _TriggerMessage(get_field("trigger_id"), get_field("trigger_name"), get_field("payload"))
    return None


def _handle_lifecycle_event(delivery: Delivery) -> None:
    """Pause the affected triggers. Only the id and the reason are read, since an account may hold tokens."""
    if delivery.get_field("type") == TRIGGER_DISABLED:
        cause, reason = "Composio disabled it", delivery.get_field("data", "disabled_reason")
    else:
        cause, reason = "Its connected account has expired", delivery.get_field("data", "status_reason")
    detail = f": {to_storable(truncate_end(reason, _MAX_REASON_CHARS))}" if isinstance(reason, str) else "."
    remote_id = to_storable(str(delivery.get_field("data", "id")))
    for trigger in composio_instances.list_instance_triggers(remote_id):
        reconciler.pause_stopped_trigger(trigger.id, cause + detail)
