"""Queries of the gateway's intake: the secrets of webhook triggers, and the storage of deliveries."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal
from uuid import UUID

from bot0_dagster.db import database, events, seen_ids
from bot0_dagster.models.event import NewEvent

DeliveryStatus = Literal["stored", "duplicate", "filtered", "deleted"]

_COUNTED_STATUSES: tuple[DeliveryStatus, ...] = ("stored", "duplicate", "filtered")


@dataclass(frozen=True, kw_only=True)
class WebhookRecord:
    """The columns of a webhook trigger that intake needs."""

    id: UUID
    hook_id: UUID | None
    webhook_scheme: str
    webhook_secret_env: list[str]
    payload_filter: str
    # The current generated secret, and the previous one until it expires.
    generated_secrets: list[str]


@dataclass(frozen=True)
class IncomingEvent:
    trigger_id: UUID
    # None if the trigger's filter dropped it.
    event: NewEvent | None


def find_webhooks(ids: Collection[UUID]) -> dict[UUID, WebhookRecord]:
    """Return the webhook triggers that have any of `ids`, by both `id` and `hook_id`. `id` has precedence."""
    records = database.fetch_all(
        WebhookRecord,
        """
        SELECT id, hook_id, webhook_scheme, webhook_secret_env, payload_filter,
               array_remove(ARRAY[webhook_secret,
                   CASE WHEN previous_secret_expires_at > now() THEN previous_secret END], NULL)
                   AS generated_secrets
        FROM ctx0_triggers WHERE (id = ANY(%(ids)s) OR hook_id = ANY(%(ids)s)) AND type = 'webhook'
        """,
        ids=list(ids),
    )
    return {item.hook_id: item for item in records if item.hook_id} | {item.id: item for item in records}


def replace_secret(trigger_id: UUID, secret: str | None, overlap: timedelta) -> None:
    """Store `secret`. The previous secret stays valid for `overlap`."""
    database.execute(
        """
        UPDATE ctx0_triggers SET previous_secret = webhook_secret, webhook_secret = %(secret)s,
            previous_secret_expires_at = now() + %(overlap)s WHERE id = %(id)s
        """,
        id=trigger_id,
        secret=secret,
        overlap=overlap,
    )


def record_refusal(trigger_id: UUID) -> None:
    """Set `last_refused_at`. Anyone can cause a refusal, so write once a second at most, and never block."""
    database.execute(
        """
        UPDATE ctx0_triggers SET last_refused_at = now() WHERE id = (
            SELECT id FROM ctx0_triggers WHERE id = %(id)s
                AND coalesce(last_refused_at < now() - interval '1 s', true) FOR NO KEY UPDATE SKIP LOCKED)
        """,
        id=trigger_id,
    )


def store_events(incoming: Sequence[IncomingEvent], *, is_exclusive: bool) -> list[DeliveryStatus]:
    """Insert the events that are not duplicates, and return the status of each. Call this in a transaction.

    With `is_exclusive` it locks the triggers for `update_counters`. Otherwise it blocks only their deletion.
    """
    if not incoming:
        return []
    lock_mode = "NO KEY UPDATE" if is_exclusive else "KEY SHARE"
    existing_ids = database.fetch_column(
        f"SELECT id FROM ctx0_triggers WHERE id = ANY(%(ids)s) ORDER BY id FOR {lock_mode}",
        ids=list({item.trigger_id for item in incoming}),
    )
    new_keys = seen_ids.insert_new_keys(
        [
            (item.trigger_id, item.event.dedupe_key)
            for item in incoming
            if item.event and item.event.dedupe_key and item.trigger_id in existing_ids
        ]
    )
    statuses: list[DeliveryStatus] = []
    new_events = []
    for item in incoming:
        if item.trigger_id not in existing_ids:
            statuses.append("deleted")
        elif not item.event:
            statuses.append("filtered")
        elif (key := item.event.dedupe_key) and (item.trigger_id, key) not in new_keys:
            statuses.append("duplicate")
        else:
            # A later event in this batch with the same key is a duplicate.
            new_keys.discard((item.trigger_id, key or ""))
            statuses.append("stored")
            new_events.append((item.trigger_id, item.event))
    events.insert_event_batch(new_events)
    return statuses


def update_counters(incoming: Sequence[IncomingEvent], statuses: Sequence[DeliveryStatus]) -> None:
    counts = Counter((item.trigger_id, status) for item, status in zip(incoming, statuses, strict=True))
    if not (trigger_ids := list({item.trigger_id for item in incoming})):
        return
    database.execute(
        """
        UPDATE ctx0_triggers t SET fire_count = fire_count + n.stored,
            duplicate_count = duplicate_count + n.duplicate, filtered_count = filtered_count + n.filtered,
            last_fired_at = CASE WHEN n.stored > 0 THEN now() ELSE last_fired_at END
        FROM unnest(%(ids)s::uuid[], %(stored)s::int[], %(duplicate)s::int[], %(filtered)s::int[])
            AS n (id, stored, duplicate, filtered)
        WHERE t.id = n.id
        """,
        ids=trigger_ids,
        **{status: [counts[key, status] for key in trigger_ids] for status in _COUNTED_STATUSES},
    )
