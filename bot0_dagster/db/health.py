"""Queries that find this daemon's stalled work."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.db import daemons, database, workspaces
from bot0_dagster.models.stored_paths import decode_path


@dataclass(frozen=True)
class OverdueTrigger:
    name: str
    overdue_seconds: float


@dataclass(frozen=True)
class AttemptActivity:
    is_running: bool
    # Whether an attempt started or ended within the window.
    has_progress: bool


@dataclass(frozen=True)
class TriggerLocation:
    name: str
    cwd: str
    # Its agent file, if this daemon loaded one for it.
    file_path: str | None


def list_overdue_triggers(min_seconds: float) -> list[OverdueTrigger]:
    """Return the active triggers that could have started `min_seconds` ago.

    The wait counts from the due time, or from any later edit, poll or start of the daemon.
    """
    return database.fetch_all(
        OverdueTrigger,
        """
        SELECT t.name, extract(epoch FROM now() - waiting.since)::float AS overdue_seconds
        FROM ctx0_triggers t JOIN ctx0_schedules s ON s.id = t.schedule_id
        JOIN ctx0_daemons d ON d.id = t.target_daemon_id,
        LATERAL (SELECT greatest(s.next_run_at, t.poll_lease_expires_at, t.updated_at, d.since, (
                     SELECT started_at + duration_ms * interval '1 ms' FROM ctx0_trigger_polls
                     WHERE trigger_id = t.id ORDER BY id DESC LIMIT 1)) AS since) waiting
        WHERE d.id = %(daemon)s AND t.status = 'active' AND s.next_run_at < now()
          AND waiting.since < now() - make_interval(secs => %(seconds)s)
        ORDER BY t.name
        """,
        daemon=daemons.get_local_daemon().id,
        seconds=min_seconds,
    )


def has_recent_poll(window_seconds: float) -> bool:
    """Whether a poll is running, or started within `window_seconds`."""
    return bool(
        database.fetch_value(
            """
            SELECT bool_or(poll_lease_expires_at > now()
                           OR last_polled_at > now() - make_interval(secs => %(seconds)s))
            FROM ctx0_triggers WHERE target_daemon_id = %(daemon)s
            """,
            daemon=daemons.get_local_daemon().id,
            seconds=window_seconds,
        )
    )


def list_hanging_triggers(
    *, running_seconds: float, slow_seconds: float, lease_margin_seconds: float, window_seconds: float
) -> list[str]:
    """Return the names of the active triggers whose poll hangs, or timed out within `window_seconds`.

    A poll hangs after `running_seconds`, unless the last one succeeded and took over `slow_seconds`.
    """
    return database.fetch_column(
        """
        SELECT t.name FROM ctx0_triggers t LEFT JOIN LATERAL (
            SELECT * FROM ctx0_trigger_polls
            WHERE trigger_id = t.id AND outcome NOT IN ('missed', 'overtaken') ORDER BY id DESC LIMIT 1
        ) last ON true
        WHERE t.target_daemon_id = %(daemon)s AND t.status = 'active'
          AND (t.poll_lease_expires_at > now() OR t.consecutive_failures > 0)
          AND ((last.error_class = 'timeout'
                AND now() - last.started_at < make_interval(secs => last.duration_ms / 1000 + %(window)s))
            OR (t.poll_lease_expires_at BETWEEN now()
                    AND now() + make_interval(secs => t.timeout_seconds + %(margin)s - %(running)s)
                AND NOT coalesce(last.error_class IS NULL AND last.duration_ms > %(slow)s * 1000, false)))
        ORDER BY t.name
        """,
        daemon=daemons.get_local_daemon().id,
        running=running_seconds,
        slow=slow_seconds,
        margin=lease_margin_seconds,
        window=window_seconds,
    )


def get_attempt_activity(window_seconds: float) -> AttemptActivity:
    """Return the activity of this daemon's attempts within the last `window_seconds`."""
    return database.fetch_one(
        AttemptActivity,
        """
        SELECT EXISTS (SELECT FROM ctx0_trigger_events WHERE status = 'running' AND claimed_by = %(daemon)s
                           AND lease_expires_at > now()) AS is_running,
               EXISTS (SELECT FROM ctx0_sessions WHERE daemon_id = %(daemon)s AND run_id IS NOT NULL AND (
                   finished_at > now() - make_interval(secs => %(seconds)s)
                   OR (status = 'running' AND started_at > now() - make_interval(secs => %(seconds)s))
               )) AS has_progress
        """,
        daemon=daemons.get_local_daemon().id,
        seconds=window_seconds,
    )


def list_triggers_without_secret() -> list[UUID]:
    """Return the active triggers that are not polled, and whose row holds no valid secret."""
    return database.fetch_column(
        """
        SELECT id FROM ctx0_triggers
        WHERE target_daemon_id = %(daemon)s AND status = 'active' AND NOT starts_with(type, 'cron_')
          AND webhook_secret IS NULL AND (previous_secret IS NULL OR previous_secret_expires_at <= now())
        """,
        daemon=daemons.get_local_daemon().id,
    )


def list_trigger_locations() -> list[TriggerLocation]:
    """Return the absolute paths of each active trigger."""
    workspace = workspaces.get_workspace()
    rows = database.fetch_tuples(
        """
        SELECT name, coalesce(cwd, ''), CASE WHEN source_daemon_id = %(daemon)s THEN agent_file->>'path' END
        FROM ctx0_triggers WHERE target_daemon_id = %(daemon)s AND status = 'active'
        """,
        daemon=daemons.get_local_daemon().id,
    )
    return [
        TriggerLocation(name, decode_path(cwd, workspace), file_path and decode_path(file_path, workspace))
        for name, cwd, file_path in rows
    ]
