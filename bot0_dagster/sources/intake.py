"""Verifies deliveries, and stores the events of a whole batch in one transaction."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice

from bot0_dagster.common import exact_json
from bot0_dagster.db import database, webhooks
from bot0_dagster.db.webhooks import DeliveryStatus, IncomingEvent
from bot0_dagster.errors import DatabaseUnavailableError, JsonDepthError
from bot0_dagster.models import filters
from bot0_dagster.models.event import NewEvent
from bot0_dagster.sources import registry
from bot0_dagster.sources.webhook.body_parser import ParsedBody
from bot0_dagster.sources.webhook.delivery import (
    CONTENT_ENCODING,
    Delivery,
    DeliveryRefusedError,
    HookResponse,
)
from bot0_dagster.sources.webhook.hook import Hook, HookSource

_BAD_SIGNATURE_STATUS = 401
# A delivery with several triggers reports the first of these that applies to any of them.
_REPORTED_STATUSES = ("stored", "duplicate", "filtered")

_logger = logging.getLogger(__name__)


@cache
def list_hook_sources() -> list[type[HookSource]]:
    return [source for source in registry.list_source_classes() if issubclass(source, HookSource)]


def store_deliveries(
    deliveries: Sequence[Delivery], connection: database.DedicatedConnection, is_large: bool
) -> list[HookResponse]:
    """Commit the events of `deliveries`, and return the response to each.

    A batch that `is_large` takes seconds to insert, so it updates its triggers' counters after the commit.
    """
    # The connection may predate a restart of the server, in which case a second attempt reconnects.
    with suppress(DatabaseUnavailableError), connection.activate():
        return _store_batch(deliveries, is_large)
    with connection.activate():
        return _store_batch(deliveries, is_large)


def check_hook(name: str) -> None:
    """Raise DeliveryRefusedError if the hook `name` would refuse every delivery."""
    _require_hook(_find_hooks([name]).get(name))


def verify_and_measure(delivery: Delivery) -> int:
    """Return the decompressed size of `delivery`. Raise DeliveryRefusedError unless it is authentic."""
    hook = _require_hook(_find_hooks([delivery.hook_name]).get(delivery.hook_name))
    try:
        _verify_delivery(delivery, hook)
    except DeliveryRefusedError as error:
        if error.status == _BAD_SIGNATURE_STATUS and hook.trigger_id:
            webhooks.record_refusal(hook.trigger_id)
        raise
    return len(delivery.decompressed.body)


def _store_batch(deliveries: Sequence[Delivery], is_large: bool) -> list[HookResponse]:
    with database.transaction():
        if is_large:
            database.extend_idle_timeout()
        hooks = _find_hooks({delivery.hook_name for delivery in deliveries})
        results = [_read_delivery(delivery, hooks.get(delivery.hook_name)) for delivery in deliveries]
        incoming = [item for result in results if isinstance(result, list) for item in result]
        statuses = webhooks.store_events(incoming, is_exclusive=not is_large)
        if not is_large:
            webhooks.update_counters(incoming, statuses)
    refusing_trigger_ids = {
        hooks[delivery.hook_name].trigger_id
        for delivery, result in zip(deliveries, results, strict=True)
        if isinstance(result, HookResponse) and result.status == _BAD_SIGNATURE_STATUS
    }
    # The events are committed, and an error here would cause the caller to store them again.
    with suppress(DatabaseUnavailableError):
        if is_large:
            webhooks.update_counters(incoming, statuses)
        for trigger_id in filter(None, refusing_trigger_ids):
            webhooks.record_refusal(trigger_id)
    remaining = iter(statuses)
    return [
        _build_response(list(islice(remaining, len(result)))) if isinstance(result, list) else result
        for result in results
    ]


def _find_hooks(names: Collection[str]) -> dict[str, Hook]:
    return {name: hook for source in list_hook_sources() for name, hook in source.find_hooks(names).items()}


def _require_hook(hook: Hook | None) -> Hook:
    if not hook:
        raise DeliveryRefusedError(404, "There is no such hook.")
    if not hook.secrets:
        raise DeliveryRefusedError(503, "This hook's secret is not set.")
    return hook


def _verify_delivery(delivery: Delivery, hook: Hook) -> Delivery:
    """Return the form of `delivery` that was signed: some senders sign before they compress, some after."""

    def is_authentic(candidate: Delivery) -> bool:
        return any(hook.verify_delivery(candidate, secret) for secret in hook.secrets)

    if is_authentic(delivery):
        return delivery
    if CONTENT_ENCODING in delivery.headers and is_authentic(delivery.decompressed):
        return delivery.decompressed
    raise DeliveryRefusedError(_BAD_SIGNATURE_STATUS, "The signature is missing, wrong or too old.")


def _read_delivery(delivery: Delivery, hook: Hook | None) -> list[IncomingEvent] | HookResponse:
    """Return one event for each trigger of `delivery`, or else its response."""
    try:
        return _extract_events(delivery, _require_hook(hook))
    except DeliveryRefusedError as error:
        return error.to_response()
    except JsonDepthError as error:
        return HookResponse({"error": str(error)}, 400)
    except ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError:
        # One delivery must not fail the others in its batch.
        _logger.exception("A delivery to %r could not be read", delivery.hook_name)
        return HookResponse({"error": "The delivery could not be read."}, 400)


def _extract_events(delivery: Delivery, hook: Hook) -> list[IncomingEvent] | HookResponse:
    # A parsed body can be ten times the size of its bytes. This copy of `delivery` caches one and the event
    # holds another, so each is released as early as possible.
    verified = _verify_delivery(replace(delivery), hook)
    if isinstance(routed := hook.read_delivery(verified), HookResponse):
        return routed
    body, filters_by_trigger_id = replace(verified.parsed_body, value=None), routed.filters_by_trigger_id
    del verified
    event = replace(routed.event, payload=exact_json.Serialized(exact_json.dumps(routed.event.payload)))
    del routed
    return [
        IncomingEvent(trigger_id, _apply_filter(expression, event, body))
        for trigger_id, expression in filters_by_trigger_id.items()
    ]


def _apply_filter(expression: str, event: NewEvent, body: ParsedBody) -> NewEvent | None:
    """Return `event` if it matches `expression`, or with a note if the filter cannot read its `body`."""
    if expression and body.error:
        note = f"not filtered, since the body was not decoded: {body.error}"
    elif expression and body.is_opaque_text and not filters.reads_whole_payload(expression):
        note = "not filtered, since the body is text and the filter reads fields"
    else:
        return filters.apply_filter(expression, event)
    return replace(event, note="; ".join(filter(None, [event.note, note])))


def _build_response(statuses: Collection[DeliveryStatus]) -> HookResponse:
    status = next((status for status in _REPORTED_STATUSES if status in statuses), "ignored")
    return HookResponse({"status": status})
