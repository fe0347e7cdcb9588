"""Summary queries on triggers and events. Their cost does not grow with the number of stored events."""

from datetime import date
from uuid import UUID

from bot0_dagster.db import daemons, database
from bot0_dagster.db.triggers import OPEN_NOTE_COUNT_SQL
from bot0_dagster.models.overview import (
    EventDetails,
    EventPreview,
    Health,
    SilentTrigger,
    TriggerHealth,
    TriggerListItem,
    UnprocessedCount,
)
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME

MAX_EVENT_COUNT = 1000
HEALTHY_STATES: tuple[Health, ...] = ("healthy", "paused", "disabled")

_IS_SILENT = """
    status = 'active' AND expect_within_seconds > 0
    AND coalesce(last_fired_at, created_at) < now() - make_interval(secs => expect_within_seconds)
"""
# Unlike `<>`, the two range conditions on `hold_reason` let the index skip the events of a digest.
_HEALTH = f"""
    CASE WHEN status = 'error_paused' THEN 'auto-paused'
         WHEN file_error IS NOT NULL THEN 'broken file'
         WHEN status <> 'active' THEN status
         WHEN consecutive_failures > 0 THEN 'failing'
         WHEN (SELECT status FROM ctx0_sessions WHERE trigger_id = t.id AND status <> 'running'
               ORDER BY started_at DESC LIMIT 1) = 'failed' THEN 'failing'
         WHEN EXISTS (SELECT FROM ctx0_trigger_events WHERE trigger_id = t.id AND status = 'held'
                      AND (hold_reason < 'digest' OR hold_reason > 'digest')) THEN 'held'
         WHEN {_IS_SILENT} THEN 'silent'
         WHEN last_error IS NOT NULL THEN 'warning'
         ELSE 'healthy' END
"""
_SELECT_HEALTH = f"""
    SELECT id, name, {_HEALTH} AS health, {_IS_SILENT} AS is_silent, coalesce(file_error, last_error) AS error
    FROM ctx0_triggers t
"""


def list_trigger_page(
    user_id: UUID, search: str, offset: int, limit: int, day: date
) -> list[TriggerListItem]:
    """Return a page of the triggers that match `search`, unhealthy ones first, with their spend on `day`."""
    return database.fetch_all(
        TriggerListItem,
        f"""
        WITH matches AS MATERIALIZED (
            SELECT id, name, {_HEALTH} AS health FROM ctx0_triggers t WHERE user_id = %(user)s
                AND name <> %(chat)s AND strpos(lower(name || ' ' || description), lower(%(search)s)) > 0
        ), page AS (
            SELECT id, health, count(*) OVER () AS total_count,
                   count(*) FILTER (WHERE health <> ALL(%(healthy)s)) OVER () AS unhealthy_count
            FROM matches ORDER BY health = ANY(%(healthy)s), name OFFSET %(offset)s LIMIT %(limit)s)
        SELECT page.*, name, description, type, status, detector->>'kind' AS detector_kind, cron_expression,
               last_fired_at, (SELECT next_run_at FROM ctx0_schedules WHERE id = t.schedule_id),
               ARRAY(SELECT status FROM ctx0_trigger_events WHERE trigger_id = t.id ORDER BY seq DESC
                     LIMIT 10) AS recent_statuses,
               (SELECT json_object_agg(unit, amount) FROM ctx0_spend WHERE day = %(day)s
                    AND user_id = %(user)s AND unit IN ('usd', 'tokens', 'commands')
                    AND trigger_name = t.name) AS spend,
               {OPEN_NOTE_COUNT_SQL} AS open_note_count
        FROM page JOIN ctx0_triggers t USING (id) ORDER BY health = ANY(%(healthy)s), name
        """,
        user=user_id,
        chat=CHAT_TRIGGER_NAME,
        healthy=list(HEALTHY_STATES),
        search=search,
        offset=offset,
        limit=limit,
        day=day,
    )


def get_trigger_health(trigger_id: UUID) -> TriggerHealth:
    return database.fetch_one(TriggerHealth, f"{_SELECT_HEALTH} WHERE id = %(id)s", id=trigger_id)


def list_local_trigger_health() -> list[TriggerHealth]:
    return database.fetch_all(
        TriggerHealth,
        f"{_SELECT_HEALTH} WHERE target_daemon_id = %(daemon)s AND name <> %(chat)s",
        daemon=daemons.get_local_daemon().id,
        chat=CHAT_TRIGGER_NAME,
    )


def list_silent_local_triggers() -> list[SilentTrigger]:
    return database.fetch_all(
        SilentTrigger,
        f"""
        SELECT id, name, expect_within_seconds, coalesce(last_fired_at, created_at) AS silent_since
        FROM ctx0_triggers WHERE target_daemon_id = %(daemon)s AND {_IS_SILENT}
        """,
        daemon=daemons.get_local_daemon().id,
    )


def count_unprocessed_events(trigger_id: UUID) -> list[UnprocessedCount]:
    """Count the events by status and hold reason. At most `MAX_EVENT_COUNT` of each status are read."""
    queries = (
        f"""
        SELECT '{status}' AS status, hold_reason, max(reason) AS reason, count(*) AS total
        FROM (SELECT reason, hold_reason FROM ctx0_trigger_events WHERE trigger_id = %(id)s
              AND status = '{status}' AND NOT is_test LIMIT {MAX_EVENT_COUNT}) AS sample
        GROUP BY hold_reason
        """
        for status in ("held", "waiting", "failed", "pending", "running")
    )
    return database.fetch_all(UnprocessedCount, " UNION ALL ".join(queries), id=trigger_id)


def list_event_previews(trigger_id: UUID, limit: int, before_seq: int | None) -> list[EventPreview]:
    """Return the latest events, or those before the sequence number `before_seq`, newest first."""
    return database.fetch_all(
        EventPreview,
        """
        SELECT e.id, seq, type, e.status, reason, is_test, created_at,
               left(payload::text, 2000) AS payload_prefix, left(s.output, 300) AS output_prefix
        FROM ctx0_trigger_events e LEFT JOIN ctx0_sessions s ON s.id = e.session_id
        WHERE e.trigger_id = %(id)s AND seq < %(before)s::int8 ORDER BY seq DESC LIMIT %(limit)s
        """,
        id=trigger_id,
        before=before_seq or 2**63 - 1,
        limit=limit,
    )


def get_event_details(event_id: UUID) -> EventDetails:
    return database.fetch_one(
        EventDetails,
        """
        SELECT e.id, e.type, payload, images, e.status, reason, note, is_test, e.created_at, e.trigger_id,
               t.name AS trigger
        FROM ctx0_trigger_events e JOIN ctx0_triggers t ON t.id = e.trigger_id WHERE e.id = %(id)s
        """,
        id=event_id,
    )
