"""The hook of one webhook trigger, at `/hooks/ID`."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from bot0_dagster.db import webhooks
from bot0_dagster.db.webhooks import WebhookRecord
from bot0_dagster.sources.event_builder import build_event
from bot0_dagster.sources.webhook.delivery import Delivery, HookResponse
from bot0_dagster.sources.webhook.hook import Hook, RoutedEvent
from bot0_dagster.sources.webhook.schemes import SCHEMES
from bot0_dagster.sources.webhook.signing_secrets import read_secret_variables


class TriggerHook(Hook):
    def __init__(self, record: WebhookRecord) -> None:
        super().__init__(
            read_secret_variables(record.webhook_secret_env) + record.generated_secrets, record.id
        )
        self._scheme_name, self._filters = record.webhook_scheme, {record.id: record.payload_filter}

    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        return SCHEMES[self._scheme_name].verify_delivery(delivery, secret)

    def read_delivery(self, delivery: Delivery) -> RoutedEvent | HookResponse:
        scheme = SCHEMES[self._scheme_name]
        if handshake := scheme.build_handshake_response(delivery):
            return HookResponse(handshake)
        payload = delivery.parsed_body.value
        event = build_event(scheme.get_event_type(delivery), payload, scheme.get_delivery_id(delivery))
        return RoutedEvent(event, self._filters)


def find_trigger_hooks(names: Collection[str]) -> dict[str, TriggerHook]:
    """Return the hook for each of `names` that is the `id` or `hook_id` of a webhook trigger."""
    ids_by_name = {}
    for name in names:
        with suppress(ValueError):
            ids_by_name[name] = UUID(name)
    records = webhooks.find_webhooks(ids_by_name.values()) if ids_by_name else {}
    return {name: TriggerHook(records[key]) for name, key in ids_by_name.items() if key in records}
