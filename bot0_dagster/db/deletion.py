"""Queries that delete a trigger."""

from uuid import UUID

from bot0_dagster.db import database, signals

# An attempt keeps only its cost. Unlinking it here saves the foreign keys two more updates of its row.
_STRIP_ATTEMPTS = """
    UPDATE ctx0_sessions SET transcript = '[]', output = '', log = '', error = NULL, trigger_id = NULL,
        event_id = NULL, status = CASE status WHEN 'running' THEN 'cancelled' ELSE status END
"""


def delete_history(trigger_id: UUID) -> None:
    """Delete a paused trigger's completed events, in batches. One long transaction would block others."""
    last_seq = 0
    while last_seq := database.fetch_value(
        f"""
        WITH batch AS (
            SELECT id, seq FROM ctx0_trigger_events
            WHERE trigger_id = %(id)s AND seq > %(last_seq)s AND status = 'completed'
            ORDER BY seq LIMIT 5000 FOR UPDATE SKIP LOCKED),
        stripped AS ({_STRIP_ATTEMPTS} WHERE event_id = ANY(ARRAY(SELECT id FROM batch))),
        deleted AS (DELETE FROM ctx0_trigger_events WHERE id = ANY(ARRAY(SELECT id FROM batch)))
        SELECT max(seq) FROM batch
        """,
        id=trigger_id,
        last_seq=last_seq,
    ):
        pass


def delete_trigger(trigger_id: UUID) -> None:
    """Delete a trigger with its schedule, polls and events."""
    with database.transaction():
        database.execute("SELECT FROM ctx0_triggers WHERE id = %(id)s FOR UPDATE", id=trigger_id)
        database.execute(f"{_STRIP_ATTEMPTS} WHERE trigger_id = %(id)s", id=trigger_id)
        database.execute(
            """
            WITH t AS (DELETE FROM ctx0_triggers WHERE id = %(id)s RETURNING schedule_id)
            DELETE FROM ctx0_schedules WHERE id IN (SELECT schedule_id FROM t)
            """,
            id=trigger_id,
        )
        signals.send("triggers")
