"""Queries that combine a trigger's held events into a digest."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from bot0_dagster.common import limits
from bot0_dagster.db import daemons, database
from bot0_dagster.models.event import DigestEntry

_IS_HELD = "status = 'held' AND hold_reason = 'digest'"


@dataclass(frozen=True, kw_only=True)
class PendingDigest:
    trigger_id: UUID
    # An interval or a cron expression. It is empty if the trigger no longer has a digest.
    schedule: str
    timezone: str
    first_event_at: datetime


def list_pending_digests() -> list[PendingDigest]:
    """Return an item for each of the local daemon's triggers that has events held for a digest."""
    return database.fetch_all(
        PendingDigest,
        f"""
        SELECT t.id AS trigger_id, t.digest AS schedule, t.cron_timezone AS timezone,
               oldest.created_at AS first_event_at
        FROM ctx0_triggers t,
        LATERAL (SELECT created_at FROM ctx0_trigger_events WHERE trigger_id = t.id AND {_IS_HELD}
                 ORDER BY seq LIMIT 1) oldest
        WHERE t.target_daemon_id = %(daemon)s
        """,
        daemon=daemons.get_local_daemon().id,
    )


def lock_digest_entries(trigger_id: UUID, until: datetime, max_chars: int) -> list[DigestEntry]:
    """Lock and return the oldest held events that fit `max_chars` and the image limits, and at least one."""
    # In the digest's JSON, an entry adds at most 80 characters to its type and payload, and an image 30.
    return database.fetch_all(
        DigestEntry,
        f"""
        SELECT id, type, payload, images, depth, created_at FROM ctx0_trigger_events
        WHERE status = 'held' AND id IN (
            SELECT id FROM (
                SELECT id, row_number() OVER (ORDER BY seq) AS ordinal,
                       sum(length(payload::text) + length(type) + 80) OVER (ORDER BY seq) AS char_count,
                       sum((SELECT count(*) FROM json_object_keys(images)))
                           OVER (ORDER BY seq) AS image_count,
                       sum(coalesce(octet_length(images::text), 0)) OVER (ORDER BY seq) AS image_bytes
                FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND {_IS_HELD} AND created_at <= %(until)s
                ORDER BY seq LIMIT %(max_chars)s / 80
            ) AS held WHERE ordinal = 1 OR (
                char_count + 30 * image_count <= %(max_chars)s
                AND image_count <= %(max_images)s AND image_bytes <= %(max_image_bytes)s))
        ORDER BY seq FOR UPDATE
        """,
        id=trigger_id,
        until=until,
        max_chars=max_chars,
        max_images=limits.DIGEST_IMAGES,
        max_image_bytes=limits.DIGEST_IMAGE_BYTES,
    )


def mark_digested(entries: Sequence[DigestEntry], digest_id: UUID) -> None:
    """Complete the events of `entries`, which the event `digest_id` now contains."""
    database.execute(
        """
        UPDATE ctx0_trigger_events SET status = 'completed', reason = %(reason)s, hold_reason = NULL,
            finished_at = now(), finished_by = 'digest'
        WHERE id = ANY(%(ids)s)
        """,
        ids=[entry.id for entry in entries],
        reason=f"handed to digest {digest_id.hex[:8]}",
    )
