"""Queries that insert, list, replay, cancel and hold events. claims.py leases them to attempts."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID, uuid4

from bot0_dagster.common import exact_json, limits
from bot0_dagster.db import daemons, database, signals, users
from bot0_dagster.models.event import (
    INTERACTIVE_ORIGINS,
    BacklogCount,
    Event,
    EventState,
    EventStatus,
    HoldReason,
    NewEvent,
    Origin,
)
from bot0_dagster.models.principal import Principal

UNFINISHED_STATUSES: list[EventStatus] = ["pending", "running", "waiting", "held"]
REPLAYABLE_STATUSES: list[EventStatus] = ["held", "failed", "cancelled"]

_SELECT_STATES = """
    SELECT e.id, e.status, s.run_id FROM ctx0_trigger_events e
    LEFT JOIN ctx0_sessions s ON s.id = e.session_id
"""


def insert_events(
    trigger_id: UUID, events: Sequence[NewEvent], *, offered: bool = False, origin: Origin = "found"
) -> list[UUID]:
    """Queue `events` in order. `offered` means that the caller requests their run, so the inbox need not."""
    return insert_event_batch([(trigger_id, event) for event in events], offered=offered, origin=origin)


def insert_event_batch(
    events: Sequence[tuple[UUID, NewEvent]], *, offered: bool = False, origin: Origin = "found"
) -> list[UUID]:
    """Queue the events of several triggers in one statement. Each item is a trigger's id and an event."""
    if not events:
        return []
    event_ids = [uuid4() for _ in events]
    database.execute(
        """
        INSERT INTO ctx0_trigger_events
            (id, user_id, trigger_id, type, payload, note, depth, images, origin,
             offered_at, is_test, status, hold_reason, reason)
        SELECT e.id, t.user_id, t.id, e.type, e.payload::json, e.note, e.depth, e.images::json,
               %(origin)s, CASE WHEN %(offered)s THEN now() END, %(origin)s = 'test',
               CASE WHEN hold.reason IS NULL THEN 'pending' ELSE 'held' END, hold.reason, hold.reason
        FROM unnest(%(ids)b::uuid[], %(triggers)b::uuid[], %(types)b::text[], %(payloads)b::text[],
                    %(notes)b::text[], %(depths)b::int[], %(images)b::text[])
            WITH ORDINALITY AS e (id, trigger_id, type, payload, note, depth, images, ordinal)
        JOIN ctx0_triggers t ON t.id = e.trigger_id,
        LATERAL (SELECT CASE WHEN %(origin)s <> 'found' THEN NULL WHEN e.depth > %(max_depth)s THEN 'loop'
                             WHEN t.digest <> '' THEN 'digest'
                             WHEN t.status IN ('paused', 'disabled') THEN 'paused' END AS reason) AS hold
        ORDER BY ordinal
        """,
        ids=event_ids,
        triggers=[trigger_id for trigger_id, _ in events],
        types=[event.type for _, event in events],
        payloads=[exact_json.dumps(event.payload) for _, event in events],
        notes=[event.note for _, event in events],
        depths=[event.depth for _, event in events],
        images=[event.images and exact_json.dumps(event.images) for _, event in events],
        max_depth=limits.LOOP_DEPTH,
        offered=offered,
        origin=origin,
    )
    if not offered and origin not in INTERACTIVE_ORIGINS:
        signals.send("events")
    return event_ids


def list_events(
    trigger_id: UUID,
    limit: int | None,
    status: EventStatus | None = None,
    max_payload_chars: int | None = None,
) -> list[Event]:
    """Return the latest events, oldest first. A payload over `max_payload_chars` becomes truncated text."""
    return database.fetch_all(
        Event,
        """
        SELECT id, type, CASE WHEN length(payload::text) > %(chars)s::int
                              THEN to_json(left(payload::text, %(chars)s::int)) ELSE payload END AS payload,
               status, reason, note, is_test, attempts, session_id, trigger_id,
               created_at, available_at, finished_at, ARRAY(SELECT json_object_keys(images)) AS images
        FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND status = coalesce(%(status)s, status)
        ORDER BY seq DESC LIMIT %(limit)s
        """,
        id=trigger_id,
        status=status,
        limit=limit,
        chars=max_payload_chars,
    )[::-1]


def count_by_status(trigger_id: UUID) -> dict[str, int]:
    """Return the nonzero counts. `completed` has no partial index, so it is the total minus the others."""
    count_query = "SELECT count(*) FROM ctx0_trigger_events WHERE trigger_id = %(id)s"
    statuses = sorted({*UNFINISHED_STATUSES, *REPLAYABLE_STATUSES})
    columns = ", ".join(f"({count_query} AND status = '{status}') AS {status}" for status in statuses)
    [counts] = database.fetch_unconfined_rows(
        f"SELECT ({count_query}) AS completed, {columns}", id=trigger_id
    )
    counts["completed"] -= sum(counts[status] for status in statuses)
    return {status: count for status, count in counts.items() if count}


def count_backlog(principal: Principal) -> list[BacklogCount]:
    """Count the user's held, failed and waiting events, except tests and those held for a digest."""
    return database.fetch_all(
        BacklogCount,
        """
        SELECT status, CASE status WHEN 'held' THEN reason END AS reason, count(*) AS total
        FROM ctx0_trigger_events WHERE user_id = %(user)s AND NOT is_test
            AND status IN ('held', 'failed', 'waiting') AND hold_reason IS DISTINCT FROM 'digest'
        GROUP BY 1, 2 ORDER BY 1, 2
        """,
        user=users.get_current_user_id(principal),
    )


def get_images(event_id: UUID) -> dict[str, str]:
    return database.fetch_value("SELECT images FROM ctx0_trigger_events WHERE id = %(id)s", id=event_id) or {}


def list_by_id_range(principal: Principal, low: UUID, high: UUID) -> list[EventState]:
    """Return at most two of the user's events in the id range, which shows whether a prefix is unique."""
    return database.fetch_all(
        EventState,
        f"{_SELECT_STATES} WHERE e.id BETWEEN %(low)s AND %(high)s AND e.user_id = %(user)s LIMIT 2",
        low=low,
        high=high,
        user=users.get_current_user_id(principal),
    )


def get_event_statuses(event_ids: Sequence[UUID]) -> list[EventState]:
    query = f"{_SELECT_STATES} WHERE e.id = ANY(%(ids)s) ORDER BY e.seq"
    return database.fetch_all(EventState, query, ids=list(event_ids))


def list_unfinished_ids(trigger_id: UUID) -> list[UUID]:
    return database.fetch_column(
        "SELECT id FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND status = ANY(%(statuses)s)",
        id=trigger_id,
        statuses=UNFINISHED_STATUSES,
    )


def get_last_scheduled_status(trigger_id: UUID, statuses: Sequence[EventStatus]) -> EventStatus | None:
    """Return the status of the trigger's latest scheduled event, or None if it is not in `statuses`."""
    status: EventStatus | None = database.fetch_value(
        """
        SELECT status FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND origin = 'schedule'
        ORDER BY seq DESC LIMIT 1
        """,
        id=trigger_id,
    )
    return status if status in statuses else None


def list_replayable_event_ids(
    trigger_id: UUID, time_range: tuple[datetime, datetime] | None, include_finished: bool
) -> list[UUID]:
    """Return the held and failed events, and with `include_finished` the completed and cancelled ones.

    Interactive events are excluded, and so are the entries of a digest, which is replayed in their place.
    """
    since, until = time_range or (None, None)
    return database.fetch_column(
        """
        SELECT id FROM ctx0_trigger_events
        WHERE trigger_id = %(id)s AND status = ANY(%(statuses)s) AND origin <> ALL(%(interactive)s)
            AND hold_reason IS DISTINCT FROM 'digest' AND finished_by IS DISTINCT FROM 'digest'
            AND created_at <@ tstzrange(%(since)s::timestamptz, %(until)s::timestamptz)
        """,
        id=trigger_id,
        statuses=[*REPLAYABLE_STATUSES, "completed"] if include_finished else ["held", "failed"],
        interactive=list(INTERACTIVE_ORIGINS),
        since=since,
        until=until,
    )


def list_failed_event_ids(run_id: str) -> list[UUID]:
    """Return the events that failed in the run `run_id`, or were cancelled by its termination."""
    return database.fetch_column(
        """
        SELECT e.id FROM ctx0_trigger_events e JOIN ctx0_sessions s ON s.id = e.session_id
        WHERE s.run_id = %(run)s AND e.status IN ('failed', 'cancelled') AND e.finished_by IS NULL
        """,
        run=run_id,
    )


def replay_events(event_ids: Sequence[UUID], from_start: bool, include_completed: bool = False) -> int:
    """Requeue events with their attempts reset. An agent resumes from its checkpoint, unless `from_start`.

    An event that a circuit breaker held keeps its `breaker_id`, which makes it a probe.
    """
    replayed_count = database.execute(
        """
        WITH deleted_calls AS (
            DELETE FROM ctx0_tool_calls c USING ctx0_trigger_events e
            WHERE e.id = ANY(%(ids)s) AND e.status = ANY(%(statuses)s) AND c.event_id = e.id
                AND (%(from_start)s OR e.status = 'completed'))
        UPDATE ctx0_trigger_events SET status = 'pending', reason = NULL, hold_reason = NULL,
            excused_attempts = attempts, available_at = now(), offered_at = NULL,
            finished_at = NULL, finished_by = NULL, depth = 0,
            checkpoint = CASE WHEN NOT %(from_start)s THEN checkpoint END,
            cut_output_limit = CASE WHEN %(from_start)s THEN 0 ELSE cut_output_limit END
        WHERE id = ANY(%(ids)s) AND status = ANY(%(statuses)s)
        """,
        ids=list(event_ids),
        statuses=[*REPLAYABLE_STATUSES, "completed"] if include_completed else REPLAYABLE_STATUSES,
        from_start=from_start,
    )
    if replayed_count:
        signals.send("events")
    return replayed_count


def cancel_events(event_ids: Sequence[UUID]) -> int:
    """Cancel the unfinished events among `event_ids`. A running attempt stops at its next lease check."""
    cancelled_count: int = database.fetch_value(
        """
        WITH cancelled AS (
            UPDATE ctx0_trigger_events SET status = 'cancelled', reason = 'cancelled by a user',
                hold_reason = NULL, finished_at = now(), finished_by = 'user'
            WHERE id = ANY(%(ids)s) AND status = ANY(%(unfinished)s) RETURNING session_id
        ), cancelled_attempts AS (
            UPDATE ctx0_sessions SET status = 'cancelled', finished_at = now()
            WHERE id IN (SELECT session_id FROM cancelled) AND status = 'running')
        SELECT count(*) FROM cancelled
        """,
        ids=list(event_ids),
        unfinished=UNFINISHED_STATUSES,
    )
    # The events that were queued behind these may now be claimable.
    if cancelled_count:
        signals.send("events")
    return cancelled_count


def sync_pause_holds() -> int:
    """Hold the pending events of paused triggers, and release those of resumed triggers."""
    changed_count = database.execute(
        """
        WITH stale AS (
            SELECT id FROM ctx0_trigger_events WHERE status = 'pending' AND trigger_id = ANY(ARRAY(
                SELECT id FROM ctx0_triggers WHERE status IN ('paused', 'disabled')))
            UNION ALL
            SELECT id FROM ctx0_trigger_events WHERE status = 'held' AND hold_reason = 'paused'
                AND trigger_id = ANY(ARRAY(
                    SELECT id FROM ctx0_triggers WHERE status NOT IN ('paused', 'disabled'))))
        UPDATE ctx0_trigger_events e SET offered_at = NULL, breaker_id = NULL,
            status = CASE WHEN hold.reason IS NULL THEN 'pending' ELSE 'held' END,
            hold_reason = hold.reason, reason = hold.reason
        FROM ctx0_triggers t,
        LATERAL (SELECT CASE WHEN t.status IN ('paused', 'disabled') THEN 'paused' END AS reason) AS hold
        WHERE e.id IN (SELECT id FROM stale) AND t.id = e.trigger_id AND e.status IN ('pending', 'held')
        """
    )
    if changed_count:
        signals.send("events")
    return changed_count


def list_triggers_with_held_events(reason: HoldReason) -> list[UUID]:
    """Return the local daemon's triggers that have events held for `reason`."""
    return database.fetch_column(
        """
        SELECT id FROM ctx0_triggers t WHERE target_daemon_id = %(daemon)s AND EXISTS (
            SELECT FROM ctx0_trigger_events
            WHERE trigger_id = t.id AND status = 'held' AND hold_reason = %(reason)s)
        """,
        daemon=daemons.get_local_daemon().id,
        reason=reason,
    )


def hold_pending_events(trigger_id: UUID, reason: HoldReason) -> None:
    """Hold the trigger's pending events. One that is being claimed is skipped: its attempt will hold it."""
    database.execute(
        """
        UPDATE ctx0_trigger_events
        SET status = 'held', hold_reason = %(reason)s, reason = %(reason)s, breaker_id = NULL
        WHERE id IN (SELECT id FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND status = 'pending'
                     FOR UPDATE SKIP LOCKED)
        """,
        id=trigger_id,
        reason=reason,
    )


def release_held_events(trigger_id: UUID, reason: HoldReason) -> int:
    released_count = database.execute(
        """
        UPDATE ctx0_trigger_events
        SET status = 'pending', hold_reason = NULL, reason = NULL, offered_at = NULL
        WHERE trigger_id = %(id)s AND status = 'held' AND hold_reason = %(reason)s
        """,
        id=trigger_id,
        reason=reason,
    )
    if released_count:
        signals.send("events")
    return released_count
