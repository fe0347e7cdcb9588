"""Queries on the errors that keep this daemon's agent files from loading."""

from collections.abc import Iterable
from pathlib import Path

from bot0_dagster.common.text import to_storable
from bot0_dagster.db import daemons, database, workspaces
from bot0_dagster.models.stored_paths import encode_path


def get_load_error(path: Path) -> str | None:
    """Return why the agent file `path` last failed to load, or None if it loaded or was never tried."""
    error: str | None = database.fetch_value(
        "SELECT error FROM ctx0_agent_file_errors WHERE daemon_id = %(daemon)s AND file_name = %(name)s",
        daemon=daemons.get_local_daemon().id,
        name=to_storable(path.name),
    )
    return error


def save_load_error(path: Path, error: str) -> None:
    """Record `error` for the file, and on the trigger that an earlier version of the file defined."""
    daemon = daemons.get_local_daemon()
    database.execute(
        """
        WITH marked AS (
            UPDATE ctx0_triggers SET file_error = %(error)s
            WHERE agent_file->>'path' = %(path)s AND source_daemon_id = %(daemon)s)
        INSERT INTO ctx0_agent_file_errors (daemon_id, file_name, user_id, error)
        VALUES (%(daemon)s, %(name)s, %(user)s, %(error)s)
        ON CONFLICT (daemon_id, file_name) DO UPDATE SET error = excluded.error
        """,
        daemon=daemon.id,
        user=daemon.user_id,
        name=to_storable(path.name),
        path=encode_path(to_storable(str(path)), workspaces.get_workspace()),
        error=to_storable(error),
    )


def delete_load_error(path: Path) -> None:
    database.execute(
        "DELETE FROM ctx0_agent_file_errors WHERE daemon_id = %(daemon)s AND file_name = %(name)s",
        daemon=daemons.get_local_daemon().id,
        name=to_storable(path.name),
    )


def prune_load_errors(existing_paths: Iterable[Path]) -> None:
    """Delete the error of each file that is not among `existing_paths`."""
    database.execute(
        "DELETE FROM ctx0_agent_file_errors WHERE daemon_id = %(daemon)s AND file_name <> ALL(%(names)s)",
        daemon=daemons.get_local_daemon().id,
        names=[to_storable(path.name) for path in existing_paths],
    )
