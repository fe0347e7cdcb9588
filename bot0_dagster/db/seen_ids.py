"""Queries on the dedupe keys of the events that a trigger has already seen."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.event import NewEvent


def get_dedupe_keys(events: Iterable[NewEvent]) -> list[str]:
    return [event.dedupe_key for event in events if event.dedupe_key]


def remove_duplicates(events: Iterable[NewEvent], seen_keys: Iterable[str]) -> list[NewEvent]:
    """Return the `events` whose dedupe key is neither in `seen_keys` nor on an earlier event."""
    known_keys = set(seen_keys)
    unique_events = []
    for event in events:
        if event.dedupe_key not in known_keys:
            unique_events.append(event)
            known_keys.update(get_dedupe_keys([event]))
    return unique_events


def filter_unseen_events(trigger_id: UUID, events: Sequence[NewEvent]) -> list[NewEvent]:
    """Return the `events` whose dedupe key the trigger has not seen, without duplicates."""
    if not (keys := get_dedupe_keys(events)):
        return list(events)
    seen_keys = database.fetch_column(
        "SELECT dedupe_key FROM ctx0_seen_ids WHERE trigger_id = %(id)s AND dedupe_key = ANY(%(keys)s)",
        id=trigger_id,
        keys=keys,
    )
    return remove_duplicates(events, seen_keys)


def mark_events_seen(trigger_id: UUID, events: Sequence[NewEvent]) -> None:
    insert_new_keys([(trigger_id, key) for key in get_dedupe_keys(events)])


def insert_new_keys(keys: Sequence[tuple[UUID, str]]) -> set[tuple[UUID, str]]:
    """Insert pairs of a trigger id and a dedupe key, and return those that were not yet stored."""
    if not keys:
        return set()
    inserted = database.fetch_tuples(
        """
        INSERT INTO ctx0_seen_ids (trigger_id, dedupe_key)
        SELECT * FROM unnest(%(triggers)b::uuid[], %(keys)b::text[])
        ON CONFLICT DO NOTHING RETURNING trigger_id, dedupe_key
        """,
        triggers=[trigger_id for trigger_id, _ in keys],
        keys=[key for _, key in keys],
    )
    return set(inserted)


def delete_seen_ids(trigger_id: UUID) -> None:
    database.execute("DELETE FROM ctx0_seen_ids WHERE trigger_id = %(id)s", id=trigger_id)
