"""Builds an event from outside values, which may hold anything."""

import hashlib

from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.common.text import to_storable
from bot0_dagster.models.event import NewEvent

_MAX_TYPE_CHARS = 200
_DEFAULT_TYPE = "webhook"


def build_event(event_type: Json, payload: Json, delivery_id: Json = None) -> NewEvent:
    """Return an event that Postgres can store. Events with the same `delivery_id` are duplicates."""
    scrubber = Scrubber()
    dedupe_key = hashlib.sha256(ascii(delivery_id).encode()).hexdigest()[:32] if delivery_id else None
    has_type = event_type and isinstance(event_type, str)
    stored_type = to_storable(event_type[:_MAX_TYPE_CHARS]) if has_type else _DEFAULT_TYPE
    return NewEvent(stored_type, scrubber.scrub(payload), dedupe_key, scrubber.note)
