"""A backup is a zip of each table's rows, with the schema's revision, so that later releases can read it."""

import json
import shutil
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import psycopg
from psycopg import sql
from psycopg.rows import scalar_row

from bot0_dagster.db import daemons, database, schema
from bot0_dagster.errors import Bot0Error
from bot0_dagster.system import process_identity

_MANIFEST = "bot0.json"
_VERSION_TABLE = "ctx0_schema_version"
# In the order of their creation, so each follows the tables that it references.
_TABLES = """
    SELECT relname FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relkind = 'r'
        AND (relname = 'users' OR starts_with(relname, 'ctx0_')) ORDER BY oid
"""
_FUNCTIONS = """
    SELECT proname FROM pg_proc WHERE pronamespace = current_schema::regnamespace
        AND starts_with(proname, 'ctx0_')
"""
_RESET_SEQUENCES = """
    SELECT format('SELECT setval(pg_get_serial_sequence(%L, %L), max(%I)) FROM %I', table_name, column_name,
                  column_name, table_name)
    FROM information_schema.columns
    WHERE table_schema = current_schema AND is_identity = 'YES' AND starts_with(table_name, 'ctx0_')
"""


def write_backup(file: IO[bytes]) -> None:
    """Write one consistent snapshot of every table to `file`, without blocking writers."""
    daemons.get_local_daemon()
    with (
        database.connect() as connection,
        connection.transaction(),
        ZipFile(file, "w", ZIP_DEFLATED) as archive,
    ):
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        [revision] = _fetch_column(connection, f"SELECT version_num FROM {_VERSION_TABLE}")
        archive.writestr(
            _MANIFEST, json.dumps({"schema": revision, "device_id": process_identity.get_device_id()})
        )
        for table in _list_data_tables(connection):
            query = sql.SQL("COPY {} TO STDOUT").format(sql.Identifier(table))
            with archive.open(table, "w", force_zip64=True) as rows, connection.cursor().copy(query) as copy:
                rows.writelines(copy)


def restore_backup(file: IO[bytes]) -> str:
    """Restore `file` in one transaction, and return its daemon's device id. No trigger may exist."""
    try:
        with ZipFile(file) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            schema.check_revision(manifest["schema"], "The backup")
            with schema.open_migration(database.get_url()) as (connection, upgrade):
                _drop_schema(connection)
                upgrade(manifest["schema"])
                _load_tables(connection, archive)
                upgrade("head")
                connection.execute(
                    "UPDATE ctx0_daemons SET workspace_status = 'restored' WHERE device_id = %s",
                    [manifest["device_id"]],
                )
            return str(manifest["device_id"])
    except (BadZipFile, KeyError, ValueError) as error:
        raise Bot0Error(f"The file is not a complete bot0 backup: {error}") from None


def _drop_schema(connection: psycopg.Connection[Any]) -> None:
    if _fetch_column(connection, "SELECT name FROM ctx0_triggers LIMIT 1"):
        raise Bot0Error("This database has triggers. Restore into a new BOT0_HOME, or an empty database.")
    for kind, query in (("TABLE", _TABLES), ("FUNCTION", _FUNCTIONS)):
        names = sql.SQL(", ").join(map(sql.Identifier, _fetch_column(connection, query)))
        connection.execute(sql.SQL("DROP {} {} CASCADE").format(sql.SQL(kind), names))


def _load_tables(connection: psycopg.Connection[Any], archive: ZipFile) -> None:
    tables = _list_data_tables(connection)
    connection.execute(sql.SQL("TRUNCATE {}").format(sql.SQL(", ").join(map(sql.Identifier, tables))))
    for table in tables:
        query = sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(table))
        with archive.open(table) as rows, connection.cursor().copy(query) as copy:
            shutil.copyfileobj(rows, copy)
    for statement in _fetch_column(connection, _RESET_SEQUENCES):
        connection.execute(statement)


def _list_data_tables(connection: psycopg.Connection[Any]) -> list[str]:
    return [table for table in _fetch_column(connection, _TABLES) if table != _VERSION_TABLE]


def _fetch_column(connection: psycopg.Connection[Any], query: str) -> list[Any]:
    return connection.cursor(row_factory=scalar_row).execute(query).fetchall()
