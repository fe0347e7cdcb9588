"""Queries for the Prometheus metrics of one user's triggers."""

from dataclasses import dataclass
from datetime import date
from uuid import UUID

from bot0_dagster.db import claims, database
from bot0_dagster.models.principal import OPERATOR


@dataclass(frozen=True, kw_only=True)
class TriggerMetrics:
    name: str
    is_active: bool
    poll_count: int
    fire_count: int
    consecutive_failures: int
    poll_lag_seconds: float
    queue_age_seconds: float


@dataclass(frozen=True, kw_only=True)
class LabelledValue:
    """A trigger's value for one event status, or for one unit of spend."""

    trigger_name: str
    label: str
    value: float


def list_trigger_metrics(user_id: UUID) -> list[TriggerMetrics]:
    return database.fetch_all(
        TriggerMetrics,
        f"""
        SELECT name, t.status = 'active' AS is_active, poll_count, fire_count, consecutive_failures,
               greatest(0, (SELECT extract(epoch FROM now() - next_run_at) FROM ctx0_schedules
                            WHERE id = t.schedule_id AND t.status = 'active'))::float AS poll_lag_seconds,
               greatest(0, extract(epoch FROM now() - least(
                   (SELECT created_at FROM ctx0_trigger_events WHERE trigger_id = t.id AND status = 'pending'
                        AND {claims.DEFERRED_UNTIL} IS NULL ORDER BY {claims.DEFERRED_UNTIL}, seq LIMIT 1),
                   (SELECT min(created_at) FROM ctx0_trigger_events WHERE trigger_id = t.id
                        AND status = 'pending' AND {claims.DEFERRED_UNTIL} IS NOT NULL)
               )))::float AS queue_age_seconds
        FROM ctx0_triggers t WHERE user_id = %(user)s
        """,
        user=user_id,
    )


def count_unprocessed_events(user_id: UUID) -> list[LabelledValue]:
    queries = (
        f"""SELECT name AS trigger_name, '{status}' AS label, (SELECT count(*) FROM ctx0_trigger_events
            WHERE trigger_id = t.id AND status = '{status}')::float AS value
            FROM ctx0_triggers t WHERE user_id = %(user)s"""
        for status in ("pending", "running", "waiting", "held", "failed")
    )
    # The query filters by user. Row-level security would prevent index-only counts.
    with database.confine(OPERATOR):
        return database.fetch_all(LabelledValue, " UNION ALL ".join(queries), user=user_id)


def list_daily_spend(user_id: UUID, day: date) -> list[LabelledValue]:
    return database.fetch_all(
        LabelledValue,
        """
        SELECT trigger_name, unit AS label, amount::float AS value FROM ctx0_spend
        WHERE day = %(day)s AND user_id = %(user)s
        """,
        day=day,
        user=user_id,
    )
