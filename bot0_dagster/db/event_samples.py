"""Queries on the stored events that `bot0 test` imitates."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import database
from bot0_dagster.models.event import EventStatus, NewEvent, Origin

_SELECT = """
    SELECT id, trigger_id, status, type, payload, images, coalesce(sample_origin, origin) AS origin
    FROM ctx0_trigger_events
"""


@dataclass(frozen=True, kw_only=True)
class StoredEvent:
    id: UUID
    trigger_id: UUID
    status: EventStatus
    type: str
    payload: Json
    images: dict[str, str] | None
    # For a test event, the origin that it imitates.
    origin: Origin


def get_event(event_id: UUID) -> StoredEvent:
    return database.fetch_one(StoredEvent, f"{_SELECT} WHERE id = %(id)s", id=event_id)


def find_latest_event(trigger_id: UUID, origin: Origin) -> StoredEvent | None:
    query = f"{_SELECT} WHERE trigger_id = %(id)s AND origin = %(origin)s ORDER BY seq DESC LIMIT 1"
    return database.fetch_optional(StoredEvent, query, id=trigger_id, origin=origin)


def find_seed_sample(trigger_id: UUID) -> NewEvent | None:
    """Return an event that the seeding poll found, and marked as seen without firing it."""
    sample = database.fetch_value("SELECT sample_event FROM ctx0_triggers WHERE id = %(id)s", id=trigger_id)
    return NewEvent(sample["type"], sample["payload"]) if sample else None


def list_recent_types(trigger_id: UUID) -> list[str]:
    """Return the types of the trigger's last 1,000 events, and that of its seed sample."""
    return database.fetch_column(
        """
        (SELECT type FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND origin = 'found'
         ORDER BY seq DESC LIMIT 1000)
        UNION SELECT sample_event->>'type' FROM ctx0_triggers WHERE id = %(id)s AND sample_event IS NOT NULL
        """,
        id=trigger_id,
    )


def mark_test(event_id: UUID, sample_origin: Origin, is_simulated: bool) -> None:
    database.execute(
        """
        UPDATE ctx0_trigger_events SET sample_origin = %(origin)s, is_simulated = %(is_simulated)s
        WHERE id = %(id)s
        """,
        id=event_id,
        origin=sample_origin,
        is_simulated=is_simulated,
    )
