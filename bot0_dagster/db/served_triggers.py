"""Queries on the triggers that this daemon serves: their sensors, assets, agent files and due times."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.common import limits
from bot0_dagster.db import daemons, database, users
from bot0_dagster.models.stored_paths import decode_path
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME

_SENSOR_STATES_QUERY = """
    SELECT t.id, t.name, t.target_daemon_id, t.status = 'active' AS is_active, t.state_digest,
           octet_length(t.state_text) AS state_bytes,
           CASE WHEN octet_length(t.state_text) <= %(limit)s THEN t.state_text END AS state_text,
           extract(epoch FROM greatest(s.next_run_at, t.poll_lease_expires_at) - now())::float AS due_in
    FROM ctx0_triggers t JOIN ctx0_schedules s ON s.id = t.schedule_id
    WHERE starts_with(t.type, 'cron_')
"""


@dataclass(frozen=True, kw_only=True)
class PolledTrigger:
    id: UUID
    name: str
    description: str
    cron_expression: str
    cron_timezone: str


@dataclass(frozen=True, kw_only=True)
class AssetTrigger:
    id: UUID
    name: str
    description: str
    # `USER/NAME`, or for the operator's triggers `NAME`.
    label: str


@dataclass(frozen=True, kw_only=True)
class SensorState:
    id: UUID
    name: str
    target_daemon_id: UUID
    is_active: bool
    state_digest: str
    state_bytes: int
    # None if the state is too large for a cursor.
    state_text: str | None
    # The seconds until the next poll is due and no lease blocks it. Negative if it is overdue.
    due_in: float


@dataclass(frozen=True, kw_only=True)
class FileTrigger:
    id: UUID
    # The absolute path of its agent file.
    path: str


def list_polled_triggers() -> list[PolledTrigger]:
    """Return the triggers that need a sensor on this daemon."""
    return database.fetch_all(
        PolledTrigger,
        """
        SELECT id, name, description, cron_expression, cron_timezone FROM ctx0_triggers
        WHERE target_daemon_id = %(daemon)s AND starts_with(type, 'cron_') ORDER BY name
        """,
        daemon=daemons.get_local_daemon().id,
    )


def find_polled_trigger_name() -> str | None:
    """Return the name of any polled trigger of this daemon, including one that has failed over."""
    name: str | None = database.fetch_value(
        """
        SELECT name FROM ctx0_triggers
        WHERE %(daemon)s IN (target_daemon_id, home_daemon_id) AND starts_with(type, 'cron_') LIMIT 1
        """,
        daemon=daemons.get_local_daemon().id,
    )
    return name


def list_asset_triggers(all_daemons: bool = False) -> list[AssetTrigger]:
    """Return the triggers that Dagster shows as assets."""
    return database.fetch_all(
        AssetTrigger,
        """
        SELECT t.id, t.name, description, coalesce(nullif(u.name, %(operator)s) || '/', '') || t.name AS label
        FROM ctx0_triggers t JOIN users u ON u.id = t.user_id
        WHERE (target_daemon_id = %(daemon)s OR %(all_daemons)s) AND t.name <> %(chat)s ORDER BY t.name, t.id
        """,
        all_daemons=all_daemons,
        daemon=daemons.get_local_daemon().id,
        operator=users.OPERATOR_NAME,
        chat=CHAT_TRIGGER_NAME,
    )


def list_sensor_states() -> list[SensorState]:
    """Return the state of each polled trigger, of every daemon."""
    return database.fetch_all(SensorState, _SENSOR_STATES_QUERY, limit=limits.CURSOR_BYTES)


def get_sensor_state(trigger_id: UUID) -> SensorState | None:
    query = f"{_SENSOR_STATES_QUERY} AND t.id = %(id)s"
    return database.fetch_optional(SensorState, query, id=trigger_id, limit=limits.CURSOR_BYTES)


def list_enabled_agent_files() -> list[FileTrigger]:
    """Return the triggers that this daemon's agent files define and enable."""
    rows = database.fetch_tuples(
        """
        SELECT t.id, agent_file->>'path', workspace
        FROM ctx0_triggers t JOIN ctx0_daemons d ON d.id = t.source_daemon_id
        WHERE agent_file->'enabled' = 'true' AND d.id = %(daemon)s
        """,
        daemon=daemons.get_local_daemon().id,
    )
    return [
        FileTrigger(id=trigger_id, path=decode_path(path, workspace)) for trigger_id, path, workspace in rows
    ]


def list_due_probe_ids() -> list[UUID]:
    """Return the auto-paused triggers that resume automatically and whose next probe is due."""
    return database.fetch_column(
        """
        SELECT t.id FROM ctx0_triggers t JOIN ctx0_schedules s ON s.id = t.schedule_id
        WHERE t.status = 'error_paused' AND t.auto_resume AND t.target_daemon_id = %(daemon)s
          AND greatest(s.next_run_at, t.poll_lease_expires_at) <= now()
        """,
        daemon=daemons.get_local_daemon().id,
    )
