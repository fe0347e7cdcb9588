"""Queries on attempts, which are the rows of ctx0_sessions. The claim query inserts them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from psycopg.types.json import Json as JsonText

from bot0_dagster.db import daemons, database
from bot0_dagster.models.attempt import Attempt, AttemptMetrics, AttemptStatus, AttemptSummary, Exchange
from bot0_dagster.models.event import AttemptResult

_SUMMARY_COLUMNS = """
    s.id, s.trigger_name, s.event_id, e.type AS event_type, s.attempt, s.run_id, s.status, s.error, s.output,
    s.log, s.model, s.input_tokens, s.output_tokens, s.cost_usd, s.started_at, s.finished_at
"""
_FROM = "FROM ctx0_sessions s LEFT JOIN ctx0_trigger_events e ON e.id = s.event_id"
_SELECT_ATTEMPTS = f"SELECT {_SUMMARY_COLUMNS}, s.transcript {_FROM}"


def finish_attempt(attempt_id: UUID, status: AttemptStatus, error: str | None, result: AttemptResult) -> None:
    """Store `result`. An attempt that another process has already ended keeps its status and error."""
    database.execute(
        """
        UPDATE ctx0_sessions SET finished_at = coalesce(finished_at, clock_timestamp()),
            model = %(model)s, cost_usd = %(cost_usd)s,
            input_tokens = %(input_tokens)s, output_tokens = %(output_tokens)s,
            output = %(output)s, log = %(log)s, transcript = %(transcript)s,
            error = CASE status WHEN 'running' THEN %(error)s ELSE error END,
            status = CASE status WHEN 'running' THEN %(status)s ELSE status END
        WHERE id = %(id)s
        """,
        **vars(result) | {"transcript": JsonText(result.transcript)},
        id=attempt_id,
        status=status,
        error=error,
    )


def get_attempt(attempt_id: UUID) -> Attempt:
    return database.fetch_one(Attempt, f"{_SELECT_ATTEMPTS} WHERE s.id = %(id)s", id=attempt_id)


def list_attempts(
    column: Literal["user_id", "trigger_id", "event_id"], value: UUID, limit: int
) -> list[Attempt]:
    """Return the latest attempts whose `column` equals `value`, oldest first."""
    return database.fetch_all(
        Attempt,
        f"""
        {_SELECT_ATTEMPTS} WHERE s.{column} = %(value)s
        ORDER BY s.started_at DESC, e.seq DESC LIMIT %(limit)s
        """,
        value=value,
        limit=limit,
    )[::-1]


def list_finished_since(since: datetime, limit: int) -> list[AttemptSummary]:
    """Return the latest attempts that finished after `since`, oldest first."""
    return database.fetch_all(
        AttemptSummary,
        f"""
        SELECT {_SUMMARY_COLUMNS} {_FROM} WHERE s.finished_at > %(since)s
        ORDER BY s.finished_at DESC LIMIT %(limit)s
        """,
        since=since,
        limit=limit,
    )[::-1]


def list_exchanges(trigger_id: UUID, limit: int) -> list[Exchange]:
    """Return the exchanges of the trigger's latest completed attempts, oldest first, excluding tests."""
    return database.fetch_all(
        Exchange,
        """
        SELECT coalesce(transcript #>> '{0,parts,0,content,0}', transcript #>> '{0,parts,0,content}') AS turn,
               output, e.local_source IS NOT NULL AS has_local_data
        FROM ctx0_sessions s LEFT JOIN ctx0_trigger_events e ON e.id = s.event_id
        WHERE s.trigger_id = %(id)s AND s.status = 'completed' AND e.is_test IS NOT TRUE
        ORDER BY started_at DESC LIMIT %(limit)s
        """,
        id=trigger_id,
        limit=limit,
    )[::-1]


def set_run_id(event_id: UUID, run_id: str) -> None:
    """Assign `run_id` to the event's attempts that ran outside a Dagster run."""
    query = "UPDATE ctx0_sessions SET run_id = %(run)s WHERE event_id = %(event)s AND run_id IS NULL"
    database.execute(query, event=event_id, run=run_id)


def take_unreported_attempts(limit: int) -> list[AttemptMetrics]:
    """Mark the local daemon's finished attempts as reported, and return them.

    During a burst, this skips those of the last 10 minutes, so that reporting does not slow the burst.
    """
    return database.fetch_all(
        AttemptMetrics,
        """
        WITH marked AS (
            UPDATE ctx0_sessions SET reported = true WHERE id IN (
                SELECT id FROM ctx0_sessions WHERE finished_at IS NOT NULL AND NOT reported
                    AND daemon_id = %(daemon)s AND finished_at < now() - (
                        SELECT CASE WHEN count(*) > 20 THEN interval '10 min' ELSE interval '0' END
                        FROM ctx0_sessions WHERE finished_at > now() - interval '2 s')
                ORDER BY finished_at LIMIT %(limit)s FOR UPDATE SKIP LOCKED)
            RETURNING trigger_id, trigger_name, event_id, run_id, status, cost_usd, input_tokens,
                      output_tokens, started_at, finished_at)
        SELECT s.*, e.type AS event_type, e.created_at AS event_created_at
        FROM marked s JOIN ctx0_trigger_events e ON e.id = s.event_id WHERE e.origin <> 'chat'
        ORDER BY s.finished_at
        """,
        daemon=daemons.get_local_daemon().id,
        limit=limit,
    )
