"""Queries on the triggers whose source is a schedule."""

from uuid import UUID

from bot0_dagster.db import daemons, database


def get_schedule_delays() -> dict[UUID, float]:
    """Return the seconds until each active schedule trigger of this daemon is due, by trigger id."""
    rows = database.fetch_tuples(
        """
        SELECT t.id, extract(epoch FROM s.next_run_at - clock_timestamp())::float
        FROM ctx0_triggers t JOIN ctx0_schedules s ON s.id = t.schedule_id
        WHERE t.type = 'schedule' AND t.status = 'active' AND t.target_daemon_id = %(daemon)s
        """,
        daemon=daemons.get_local_daemon().id,
    )
    return dict(rows)
