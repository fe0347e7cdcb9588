"""Queries on ctx0_triggers and the schedules linked to them."""

from dataclasses import fields
from datetime import datetime
from uuid import UUID, uuid4

from psycopg import sql
from psycopg.types.json import Json as JsonText
from psycopg.types.json import Jsonb

from bot0_dagster.common import exact_json
from bot0_dagster.db import daemons, database, signals, trigger_rows, users, workspaces
from bot0_dagster.db.database import Row
from bot0_dagster.models.improvement_note import ImprovementNote, append_note
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.state import State
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME, Definition, Trigger
from bot0_dagster.models.trigger_views import TriggerRecord, TriggerSummary

OPEN_NOTE_COUNT_SQL = (
    """jsonb_array_length(jsonb_path_query_array(improvement_notes, '$[*] ? (@.status == "open")'))"""
)

# The fields of a view that are not a column of ctx0_triggers under their own name.
_VIEW_EXPRESSIONS = {
    "next_run_at": "s.next_run_at",
    "open_notes": OPEN_NOTE_COUNT_SQL,
    "state": "t.state_text",
}
_SCHEDULE_COLUMNS = {"cron_expression", "cron_timezone", "target_daemon_id", "status"}


def get_database_time() -> datetime:
    """Return the time on the database's clock, by which schedules and leases run."""
    now: datetime = database.fetch_value("SELECT clock_timestamp()")
    return now


def get_trigger(trigger_id: UUID) -> Trigger | None:
    return next(iter(_select_triggers("id = %(id)s", id=trigger_id)), None)


def get_triggers(ids: list[UUID]) -> list[Trigger]:
    return _select_triggers("id = ANY(%(ids)s)", ids=ids)


def get_trigger_by_name(principal: Principal, name: str) -> Trigger | None:
    """Return the principal's trigger whose name or id is `name`."""
    condition = "user_id = %(user)s AND %(name)s IN (name, id::text)"
    return next(iter(_select_triggers(condition, user=users.get_current_user_id(principal), name=name)), None)


def list_local_triggers() -> list[Trigger]:
    """Return every user's triggers that run on this daemon."""
    return _select_triggers("target_daemon_id = %(daemon)s", daemon=daemons.get_local_daemon().id)


def list_local_watches() -> list[Trigger]:
    """Return every user's file watches that run on this daemon and are not disabled."""
    condition = "type = 'watch' AND status <> 'disabled' AND target_daemon_id = %(daemon)s"
    return _select_triggers(condition, daemon=daemons.get_local_daemon().id)


def lock_trigger(trigger_id: UUID) -> Trigger | None:
    """Return the trigger, and block other changes to it until the transaction ends."""
    database.execute("SELECT FROM ctx0_triggers WHERE id = %(id)s FOR NO KEY UPDATE", id=trigger_id)
    return get_trigger(trigger_id)


def lock_against_deletion(trigger_id: UUID) -> bool:
    """Return whether the trigger exists, and block its deletion until the transaction ends."""
    return bool(database.execute("SELECT FROM ctx0_triggers WHERE id = %(id)s FOR KEY SHARE", id=trigger_id))


def list_trigger_summaries(principal: Principal) -> list[TriggerSummary]:
    rows = _select_view(
        TriggerSummary,
        "t.user_id = %(user)s AND t.name <> %(chat)s ORDER BY t.name",
        chat=CHAT_TRIGGER_NAME,
        user=users.get_current_user_id(principal),
    )
    return [TriggerSummary(**row) for row in rows]


def get_trigger_record(trigger_id: UUID) -> TriggerRecord:
    [row] = _select_view(TriggerRecord, "t.id = %(id)s", id=trigger_id)
    return TriggerRecord(**row | trigger_rows.parse_logs(row) | {"state": exact_json.loads(row["state"])})


def insert_trigger(principal: Principal, definition: Definition) -> UUID | None:
    """Insert a trigger and its schedule, if it has one. Return its id, or None if the name is taken."""
    trigger_id = uuid4()
    with database.transaction():
        if not database.execute(
            """
            INSERT INTO ctx0_triggers (id, user_id, name, type, source_daemon_id)
            VALUES (%(id)s, %(user)s, %(name)s, %(type)s, %(daemon)s) ON CONFLICT DO NOTHING
            """,
            id=trigger_id,
            user=users.get_current_user_id(principal),
            name=definition.name,
            type=definition.type,
            daemon=daemons.get_local_daemon().id,
        ):
            return None
        save_definition(trigger_id, definition, None)
        replace_schedule(trigger_id, definition)
    return trigger_id


def save_definition(trigger_id: UUID, definition: Definition, previous: Trigger | None) -> None:
    """Store `definition` in place of `previous`, with its paths relative to the current workspaces."""
    columns = trigger_rows.build_columns(definition)
    is_remote = previous and previous.source_daemon_id != daemons.get_local_daemon().id
    if previous and is_remote and previous.file == definition.file:
        # The file's stored path is relative to the workspace of the daemon that loaded it.
        del columns["agent_file"]
    revise_trigger(trigger_id, **columns)
    # A higher concurrency or another daemon can make queued events claimable.
    signals.send("events")


def revise_trigger(trigger_id: UUID, **columns: object) -> None:
    """Set `columns` and increment `version`, so that a poll in flight cannot commit."""
    with database.transaction():
        update_trigger(trigger_id, **columns)
        database.execute(
            """
            UPDATE ctx0_triggers SET version = version + 1, updated_at = now(),
                target_device_id = (SELECT device_id FROM ctx0_daemons WHERE id = target_daemon_id)
            WHERE id = %(id)s
            """,
            id=trigger_id,
        )
        signals.send("triggers")


def update_trigger(trigger_id: UUID, **columns: object) -> None:
    """Set `columns`, in the linked schedule too. For an option, use `save_definition`."""
    if isinstance(state := columns.get("state"), State):
        columns |= {"state": state.jsonb, "state_text": state.text}
    if columns.get("sample_event"):
        columns["sample_event"] = JsonText(columns["sample_event"])
    assignments = sql.SQL(", ").join(
        sql.SQL("{} = {}").format(
            sql.Identifier(name), value if value is sql.DEFAULT else sql.Placeholder(name)
        )
        for name, value in columns.items()
    )
    values = {
        name: Jsonb(value) if isinstance(value, dict | list) else value for name, value in columns.items()
    }
    query = sql.SQL("UPDATE ctx0_triggers SET {} WHERE id = %(id)s").format(assignments)
    database.execute(query, id=trigger_id, **values)
    if columns.keys() & _SCHEDULE_COLUMNS:
        database.execute(
            """
            UPDATE ctx0_schedules s SET cron_expression = t.cron_expression, cron_timezone = t.cron_timezone,
                target_daemon_id = t.target_daemon_id, status = t.status
            FROM ctx0_triggers t WHERE t.id = %(id)s AND s.id = t.schedule_id
            """,
            id=trigger_id,
        )


def replace_schedule(trigger_id: UUID, definition: Definition) -> None:
    """Delete the trigger's schedule, if it has one, and insert a new one if `definition` is scheduled."""
    database.execute(
        """
        WITH before AS (SELECT * FROM ctx0_triggers WHERE id = %(id)s),
        dropped AS (DELETE FROM ctx0_schedules WHERE id = (SELECT schedule_id FROM before)),
        added AS (
            INSERT INTO ctx0_schedules
                (user_id, cron_expression, cron_timezone, target_daemon_id, status, settings, next_run_at)
            SELECT user_id, cron_expression, cron_timezone, target_daemon_id, status, %(settings)s, %(at)s
            FROM before WHERE cron_expression <> '' RETURNING id)
        UPDATE ctx0_triggers SET schedule_id = (SELECT id FROM added) WHERE id = %(id)s
        """,
        id=trigger_id,
        settings=Jsonb({"is_trigger": True, "trigger_id": trigger_id}),
        at=definition.cron.get_next_slot(get_database_time()) if definition.is_scheduled else None,
    )


def set_next_run_time(trigger_id: UUID, next_run_at: datetime) -> None:
    database.execute(
        """
        UPDATE ctx0_schedules SET next_run_at = %(at)s
        WHERE id = (SELECT schedule_id FROM ctx0_triggers WHERE id = %(id)s)
        """,
        id=trigger_id,
        at=next_run_at,
    )


def add_note(trigger_id: UUID, note: ImprovementNote) -> None:
    with database.transaction():
        if trigger := lock_trigger(trigger_id):
            update_trigger(trigger_id, improvement_notes=append_note(trigger.improvement_notes, note))


def list_notes(principal: Principal) -> list[Row]:
    """Return all the principal's improvement notes, oldest first, each with its trigger's name."""
    return database.fetch_column(
        """
        SELECT note || jsonb_build_object('trigger', name)
        FROM ctx0_triggers, jsonb_array_elements(improvement_notes) AS note
        WHERE user_id = %(user)s ORDER BY note->>'timestamp'
        """,
        user=users.get_current_user_id(principal),
    )


def list_command_lines() -> list[tuple[str, str]]:
    """Return the working directory and the command line of each response command and MCP server."""
    rows = database.fetch_rows(
        f"""
        SELECT DISTINCT cwd, line, {workspaces.WORKSPACE_COLUMNS} FROM ctx0_triggers t,
        LATERAL (SELECT response_command WHERE response_command <> ''
                 UNION ALL SELECT value FROM jsonb_each_text(mcp_servers)) AS lines (line)
        """
    )
    return [(row["cwd"], row["line"]) for row in map(workspaces.decode_row, rows)]


def _select_triggers(condition: str, **parameters: object) -> list[Trigger]:
    query = f"SELECT {trigger_rows.TRIGGER_COLUMNS} FROM ctx0_triggers t WHERE {condition}"
    return [trigger_rows.build_trigger(row) for row in database.fetch_rows(query, **parameters)]


def _select_view(
    view: type[TriggerSummary | TriggerRecord], condition: str, **parameters: object
) -> list[Row]:
    """Select exactly the fields of `view`."""
    names = [field.name for field in fields(view)]
    columns = ", ".join(f"{_VIEW_EXPRESSIONS.get(name, f't.{name}')} AS {name}" for name in names)
    return database.fetch_rows(
        f"SELECT {columns} FROM ctx0_triggers t LEFT JOIN ctx0_schedules s ON s.id = t.schedule_id "
        f"WHERE {condition}",
        **parameters,
    )
