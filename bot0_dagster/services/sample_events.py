"""Builds the event for `bot0 test`, as the trigger's source would have built it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import event_samples, events
from bot0_dagster.db.event_samples import StoredEvent
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import digest_builder
from bot0_dagster.models import filters
from bot0_dagster.models.event import DigestEntry, NewEvent, Origin
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.source import PushedSource
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services import id_prefix
from bot0_dagster.sources.event_builder import build_event

_PLACEHOLDER = NewEvent("test", {"message": "A test from bot0."})


@dataclass(frozen=True)
class Sample:
    event: NewEvent
    # The origin of the live event that it imitates.
    origin: Origin = "found"
    warnings: list[str] = field(default_factory=list)


def build_sample(
    principal: Principal, trigger: Trigger, event_id: str | None, payload: Json, event_type: str | None
) -> Sample:
    """Use the stored event `event_id`, or else `payload`, or else the trigger's latest event."""
    if event_id is not None and payload is not None:
        raise Bot0Error("--event and --payload are mutually exclusive.")
    if event_type is not None and payload is None:
        raise Bot0Error("--type needs --payload.")
    if event_id is not None:
        sample = _load_sample(principal, trigger, event_id)
    elif payload is not None:
        sample = _build_payload_sample(trigger, payload, event_type)
    else:
        sample = _find_default_sample(trigger)
    return _wrap_in_digest(sample) if trigger.queueing.digest and sample.origin == "found" else sample


def _load_sample(principal: Principal, trigger: Trigger, event_id: str) -> Sample:
    match = id_prefix.find_by_id_prefix("event", event_id, partial(events.list_by_id_range, principal))
    if (stored := event_samples.get_event(match.id)).trigger_id != trigger.id:
        raise Bot0Error(f"Event {event_id} is not an event of {trigger.name}.")
    return _to_sample(stored)


def _build_payload_sample(trigger: Trigger, payload: Json, event_type: str | None) -> Sample:
    source = trigger.source
    event_type = event_type or source.infer_event_type(trigger, payload) or _get_only_type(trigger)
    event = build_event(event_type or _PLACEHOLDER.type, payload)
    warnings = []
    if not event_type:
        warnings.append(f"The payload does not give its type, so it is {event.type!r}. Add --type.")
    if isinstance(source, PushedSource) and not filters.apply_filter(source.payload_filter, event):
        warnings.append("Live, the trigger's filter would drop this payload.")
    return Sample(event, "found", warnings)


def _get_only_type(trigger: Trigger) -> str | None:
    """Return the type of a polled trigger's recent events, if they all have the same one."""
    event_types = event_samples.list_recent_types(trigger.id) if trigger.is_polled else []
    return event_types[0] if len(event_types) == 1 else None


def _find_default_sample(trigger: Trigger) -> Sample:
    source = trigger.source
    if source.event_origin == "found" and (sample := _find_latest_sample(trigger)):
        return sample
    event = source.build_sample_event(trigger) or event_samples.find_seed_sample(trigger.id) or _PLACEHOLDER
    return Sample(event, source.event_origin)


def _find_latest_sample(trigger: Trigger) -> Sample | None:
    """Prefer the digest that is being collected, then the last digest, then the last event."""
    if trigger.queueing.digest:
        if digest := digest_builder.preview_next_digest(trigger.id):
            return Sample(digest, "digest")
        if stored := event_samples.find_latest_event(trigger.id, "digest"):
            return _to_sample(stored)
    stored = event_samples.find_latest_event(trigger.id, "found")
    return _to_sample(stored) if stored else None


def _to_sample(stored: StoredEvent) -> Sample:
    return Sample(NewEvent(stored.type, stored.payload, images=stored.images), stored.origin)


def _wrap_in_digest(sample: Sample) -> Sample:
    event = sample.event
    entry = DigestEntry(
        type=event.type,
        payload=event.payload,
        images=event.images,
        depth=event.depth,
        created_at=datetime.now(UTC),
    )
    return Sample(digest_builder.build_digest([entry]), "digest", sample.warnings)
