"""Imports the table ctx0_composio_triggers of an earlier system, with its events, into bot0's tables.

It runs inside a migration, before the connection pool exists, so it uses no other module of `db`.
docs/how-to/composio.md has the mapping of columns.
"""

import re
import socket
from collections.abc import Mapping
from typing import Any
from uuid import UUID

import psycopg
from psycopg import sql
from psycopg.types.json import Jsonb

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace
from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.system import process_identity

_CONFLICTING_TABLES = ("users", "ctx0_daemons", "ctx0_schedules", "ctx0_trigger_events")
_COLUMN_ALIASES = {
    "slug": "composio_slug",
    "trigger_slug": "composio_slug",
    "config": "composio_config",
    "trigger_config": "composio_config",
    "trigger_id": "composio_trigger_id",
    "connected_account_id": "composio_account_id",
    "prompt": "response_prompt",
    "model": "response_model",
}
_REQUIRED_COLUMNS = ("id", "composio_trigger_id", "composio_slug", "response_prompt")
_UNFINISHED_STATUSES = ("pending", "claimed", "processing", "running")

Connection = psycopg.Connection[Any]
# The legacy tables have no fixed columns.
LegacyRow = dict[str, Json]


def move_conflicting_tables(connection: Connection) -> None:
    """Before bot0's first migration, move the tables whose names it needs to the schema ctx0_legacy."""
    connection.execute("CREATE SCHEMA IF NOT EXISTS ctx0_legacy")
    for table in _CONFLICTING_TABLES:
        connection.execute(f"ALTER TABLE IF EXISTS {table} SET SCHEMA ctx0_legacy")


def import_triggers(connection: Connection) -> None:
    """Call this in the migration's transaction, so that a failure leaves everything as it was."""
    try:
        connection.execute("LOCK TABLE ctx0_composio_triggers")
        legacy_rows = _read_table(connection, "ctx0_composio_triggers")
        owner_ids = {row["user_id"] for row in legacy_rows if row.get("user_id")}
        operator_id, daemon_id = _import_users(connection, owner_ids)
        for row in legacy_rows:
            _import_trigger(connection, row, operator_id, daemon_id)
        _import_events(connection)
        connection.execute("DROP TABLE ctx0_composio_triggers")
    except (psycopg.Error, ValueError) as error:
        cause = collapse_whitespace(str(error).partition("HINT:")[0])
        raise Bot0Error(f"Cannot import ctx0_composio_triggers, so nothing was changed: {cause}") from error


def _read_table(connection: Connection, table: str) -> list[LegacyRow]:
    """Return the rows of `table`, or none if it is missing."""
    if not _fetch_value(connection, "SELECT to_regclass(%s)", table):
        return []
    return [row for [row] in connection.execute(f"SELECT to_jsonb(t) FROM {table} t")]


def _fetch_value(connection: Connection, query: str, *parameters: object) -> Any:
    return next(iter(connection.execute(query, parameters).fetchone() or ()), None)


def _import_users(connection: Connection, owner_ids: set[str]) -> tuple[UUID, UUID]:
    """Return the operator's and local daemon's ids. In a new database, a sole owner is the operator."""
    if len(owner_ids) == 1 and not _fetch_value(connection, "SELECT count(*) FROM ctx0_daemons"):
        query = "UPDATE users SET id = %s, composio_user_id = NULL WHERE name = 'local'"
        connection.execute(query, [*owner_ids])
    for owner_id in owner_ids:
        query = "INSERT INTO users (id, name) VALUES (%s, %s) ON CONFLICT (id) DO NOTHING"
        connection.execute(query, [owner_id, f"user-{owner_id}"])
    [(operator_id, daemon_id)] = connection.execute(
        """
        INSERT INTO ctx0_daemons (user_id, device_id, name) SELECT id, %s, %s FROM users WHERE name = 'local'
        ON CONFLICT (device_id) DO UPDATE SET device_id = excluded.device_id RETURNING user_id, id
        """,
        [process_identity.get_device_id(), socket.gethostname()],
    )
    return operator_id, daemon_id


def _import_trigger(
    connection: Connection, legacy_row: LegacyRow, operator_id: UUID, daemon_id: UUID
) -> None:
    non_null = {column: value for column, value in legacy_row.items() if value is not None}
    row: LegacyRow = {_COLUMN_ALIASES.get(column, column): value for column, value in non_null.items()}
    if len(row) < len(non_null):
        raise ValueError(f"two columns of trigger {legacy_row.get('id')} map to the same one")
    if missing := [column for column in _REQUIRED_COLUMNS if not row.get(column)]:
        raise ValueError(f"trigger {legacy_row.get('id')} has no value for {missing[0]}")
    row = {"user_id": operator_id, "cwd": str(get_settings().workspace)} | row | {"type": "composio_native"}
    if not _fetch_value(connection, "SELECT 1 FROM ctx0_daemons WHERE id = %s", row.get("target_daemon_id")):
        row |= {"target_daemon_id": daemon_id, "target_device_id": process_identity.get_device_id()}
    original_name = str(row.get("name") or row["composio_slug"])
    row["name"] = re.sub("[^a-z0-9]+", "-", original_name.lower()).strip("-")[:63] or "trigger"
    if _fetch_value(
        connection,
        "SELECT 1 FROM ctx0_triggers WHERE user_id = %s AND name = %s",
        row["user_id"],
        row["name"],
    ):
        row["name"] = f"{row['name']:.26}-{row['id']}"
    if row["name"] != legacy_row.get("name", row["name"]):
        row["description"] = f"{original_name}. {row.get('description', '')}".strip()
    _insert_row(connection, "ctx0_triggers", row)
    connection.execute(
        "INSERT INTO ctx0_composio_instances VALUES (%s, %s, NULL, %s) ON CONFLICT DO NOTHING",
        [row["composio_trigger_id"], row["user_id"], row.get("composio_account_id")],
    )


def _insert_row(connection: Connection, table: str, row: Mapping[str, object]) -> None:
    """Postgres converts each value to its column's type, and names any column that it does not have."""
    query = sql.SQL("INSERT INTO {0} ({1}) SELECT {1} FROM jsonb_populate_record(NULL::{0}, %s)")
    connection.execute(
        query.format(sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, row))), [Jsonb(row)]
    )


def _import_events(connection: Connection) -> None:
    if not _fetch_value(connection, "SELECT to_regclass('ctx0_legacy.ctx0_trigger_events')"):
        return
    connection.execute(
        """
        INSERT INTO ctx0_trigger_events
            (id, user_id, trigger_id, type, payload, status, session_id, created_at)
        SELECT e.id, t.user_id, e.trigger_id, t.composio_slug, coalesce(e.payload::json, 'null'),
               CASE WHEN e.status::text = ANY(%s) THEN 'pending' ELSE e.status::text END,
               (fields->>'session_id')::uuid,
               coalesce((fields->>'created_at')::timestamptz, now()) AS created_at
        FROM ctx0_legacy.ctx0_trigger_events e CROSS JOIN to_jsonb(e) AS fields
        JOIN ctx0_triggers t ON t.id = e.trigger_id
        WHERE e.trigger_id IN (SELECT id FROM ctx0_composio_triggers) ORDER BY created_at
        """,
        [list(_UNFINISHED_STATUSES)],
    )
    foreign_keys = connection.execute(
        """
        SELECT conname FROM pg_constraint WHERE conrelid = 'ctx0_legacy.ctx0_trigger_events'::regclass
            AND confrelid = 'ctx0_composio_triggers'::regclass
        """
    )
    for [name] in foreign_keys.fetchall():
        drop = sql.SQL("ALTER TABLE ctx0_legacy.ctx0_trigger_events DROP CONSTRAINT {}")
        connection.execute(drop.format(sql.Identifier(name)))
