"""Queries on the lease that a poll holds, and on the history of polls."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.poll import ErrorClass, Poll
from bot0_dagster.system import process_identity


@dataclass(frozen=True, kw_only=True)
class PollCandidate:
    """A trigger whose poll is due or running."""

    id: UUID
    daemon_id: UUID
    is_running: bool
    due_in_seconds: float
    # From the start of the last poll to the due time of this one.
    interval_seconds: float
    failure_count: int
    # The text of the `detector` column, which is null for a script.
    detector_json: str | None
    script_digest: str
    last_duration_ms: int
    last_error_class: ErrorClass | None


def list_candidates(lead_seconds: float) -> list[PollCandidate]:
    """Return the triggers of every daemon that are being polled, or are due within `lead_seconds`."""
    rows = database.fetch_rows(
        """
        SELECT t.id, t.target_daemon_id AS daemon_id, t.consecutive_failures AS failure_count,
               coalesce(t.poll_lease_expires_at > now(), false) AS is_running,
               extract(epoch FROM s.next_run_at - now())::float AS due_in_seconds,
               extract(epoch FROM s.next_run_at - coalesce(t.last_polled_at, t.created_at))::float
                   AS interval_seconds,
               t.detector::text AS detector_json, coalesce(md5(t.detection_script), '') AS script_digest,
               coalesce(last.duration_ms, 0) AS last_duration_ms, last.error_class AS last_error_class
        FROM ctx0_triggers t JOIN ctx0_schedules s ON s.id = t.schedule_id
        LEFT JOIN LATERAL (
            SELECT duration_ms, error_class FROM ctx0_trigger_polls
            WHERE trigger_id = t.id AND outcome NOT IN ('missed', 'overtaken') ORDER BY id DESC LIMIT 1
        ) last ON true
        WHERE starts_with(t.type, 'cron_') AND (t.poll_lease_expires_at > now() OR (
            s.next_run_at <= now() + make_interval(secs => %(lead)s)
            AND (t.status = 'active' OR (t.status = 'error_paused' AND t.auto_resume))))
        """,
        lead=lead_seconds,
    )
    return [PollCandidate(**row) for row in rows]


def acquire_lease(trigger_id: UUID, seconds: float) -> UUID | None:
    """Lease the trigger for `seconds` and return the lease's id, or None if another poll holds it."""
    lease_id: UUID | None = database.fetch_value(
        """
        UPDATE ctx0_triggers SET poll_lease = gen_random_uuid(), poll_holder = %(holder)s,
            poll_lease_expires_at = now() + make_interval(secs => %(seconds)s)
        WHERE id = %(id)s AND (poll_lease IS NULL OR poll_lease_expires_at < now())
        RETURNING poll_lease
        """,
        id=trigger_id,
        holder=process_identity.get_current_process_key(),
        seconds=seconds,
    )
    return lease_id


def release_lease(trigger_id: UUID, lease_id: UUID) -> bool:
    """Release the lease, and return whether it was still current. In a transaction, this locks the row."""
    return bool(
        database.execute(
            """
            UPDATE ctx0_triggers SET poll_lease = NULL, poll_holder = NULL, poll_lease_expires_at = NULL
            WHERE id = %(id)s AND poll_lease = %(lease)s
            """,
            id=trigger_id,
            lease=lease_id,
        )
    )


def release_orphaned_leases() -> None:
    """Release the leases of the processes that died on this machine."""
    query = "SELECT id, poll_lease, poll_holder FROM ctx0_triggers WHERE poll_lease IS NOT NULL"
    for trigger_id, lease_id, holder in database.fetch_tuples(query):
        if process_identity.is_process_dead(holder):
            release_lease(trigger_id, lease_id)


def insert_poll(trigger_id: UUID, poll: Poll) -> None:
    """Add `poll` to the trigger's history, unless the trigger has been deleted."""
    database.execute(
        """
        INSERT INTO ctx0_trigger_polls (
            user_id, trigger_id, outcome, summary, error_class, log, event_count,
            filtered_count, duplicate_count, scheduled_at, started_at, duration_ms)
        SELECT user_id, id, %(outcome)s, %(summary)s, %(error_class)s, %(log)s, %(event_count)s,
               %(filtered_count)s, %(duplicate_count)s, %(scheduled_at)s, %(started_at)s, %(duration_ms)s
        FROM ctx0_triggers WHERE id = %(id)s
        """,
        id=trigger_id,
        **vars(poll),
    )


def list_recent_polls(trigger_id: UUID, limit: int) -> list[Poll]:
    """Return the trigger's latest `limit` polls, oldest first."""
    rows = database.fetch_rows(
        """
        SELECT outcome, summary, error_class, log, event_count, filtered_count, duplicate_count,
               scheduled_at, started_at, duration_ms
        FROM ctx0_trigger_polls WHERE trigger_id = %(id)s ORDER BY id DESC LIMIT %(limit)s
        """,
        id=trigger_id,
        limit=limit,
    )
    return [Poll(**row) for row in reversed(rows)]
