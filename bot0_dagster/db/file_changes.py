"""Queries on ctx0_file_changes. Its rows are deleted with their event."""

import os
from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

from bot0_dagster.db import daemons, database, workspaces
from bot0_dagster.models.file_change import FileChange, FileStamp
from bot0_dagster.models.stored_paths import decode_path, encode_path

# A file's time may lag the clock by this much.
_CLOCK_TICK_MS = 10


def insert_changes(event_id: UUID, changes: Sequence[FileChange]) -> None:
    workspace = workspaces.get_workspace()
    with database.transaction():
        for change in changes:
            paths = {"path": change.path, "source": change.source}
            database.execute(
                """
                INSERT INTO ctx0_file_changes (id, user_id, event_id, daemon_id, kind, path, source, before,
                                               after, content, mode, digest)
                SELECT %(id)s, user_id, id, %(daemon)s, %(kind)s, %(path)s, %(source)s, %(before)s::bigint[],
                       %(after)s::bigint[], %(content)b, %(mode)s, %(digest)s
                FROM ctx0_trigger_events WHERE id = %(event)s
                """,
                event=event_id,
                daemon=daemons.get_local_daemon().id,
                **vars(change)
                | {name: path and _encode_path(path, workspace) for name, path in paths.items()},
            )


def set_after(change_id: UUID, after: FileStamp) -> None:
    query = "UPDATE ctx0_file_changes SET after = %(after)s::bigint[] WHERE id = %(id)s"
    database.execute(query, id=change_id, after=after)


def delete_change(change_id: UUID) -> None:
    database.execute("DELETE FROM ctx0_file_changes WHERE id = %(id)s", id=change_id)


def list_changes(event_id: UUID) -> list[FileChange]:
    """Return the changes that the event made on this daemon and that still stand, oldest first."""
    workspace = workspaces.get_workspace()
    rows = database.fetch_rows(
        """
        SELECT id, kind, path, source, before, after, mode, digest, octet_length(content) AS kept_bytes
        FROM ctx0_file_changes WHERE event_id = %(event)s AND daemon_id = %(daemon)s AND NOT is_undone
        ORDER BY id
        """,
        event=event_id,
        daemon=daemons.get_local_daemon().id,
    )
    for row in rows:
        row |= {name: row[name] and _decode_path(row[name], workspace) for name in ("path", "source")}
    return [FileChange(**row) for row in rows]


def list_other_daemon_ids(event_id: UUID) -> list[UUID]:
    """Return the other daemons on which the event made changes that still stand."""
    return database.fetch_column(
        """
        SELECT DISTINCT daemon_id FROM ctx0_file_changes
        WHERE event_id = %(event)s AND daemon_id <> %(daemon)s AND NOT is_undone
        """,
        event=event_id,
        daemon=daemons.get_local_daemon().id,
    )


def get_content(change_id: UUID) -> bytes:
    [(content,)] = database.fetch_tuples(
        "SELECT content FROM ctx0_file_changes WHERE id = %(id)s", id=change_id
    )
    return bytes(content)


def count_stored_bytes() -> int:
    """Return the size of all kept content, as Postgres stores it after compression."""
    return int(
        database.fetch_value("SELECT coalesce(sum(pg_column_size(content)), 0) FROM ctx0_file_changes")
    )


def is_changed_by_agent(path: Path) -> bool:
    query = "SELECT FROM ctx0_file_changes WHERE path = %(path)s AND NOT is_undone LIMIT 1"
    return bool(database.execute(query, path=_encode_path(path, workspaces.get_workspace())))


def has_interleaved_append(change: FileChange) -> bool:
    """Whether another event appended inside the range of `change`, while a command held the file open."""
    return bool(
        database.execute(
            """
            SELECT FROM ctx0_file_changes WHERE path = %(path)s AND kind = 'append' AND NOT is_undone
                AND event_id <> (SELECT event_id FROM ctx0_file_changes WHERE id = %(id)s)
                AND after[1] > %(start)s AND after[1] <= %(stop)s
                AND after[2] BETWEEN %(started_ns)s AND %(ended_ns)s LIMIT 1
            """,
            id=change.id,
            path=_encode_path(change.path, workspaces.get_workspace()),
            start=change.appended_range.start,
            stop=change.appended_range.stop,
            started_ns=(change.id.time - _CLOCK_TICK_MS) * 1_000_000,
            ended_ns=change.after[1] if change.after else 0,
        )
    )


def mark_undone(change: FileChange) -> None:
    """Undoing an append also moves the later appends to the file forward."""
    with database.transaction():
        database.execute(
            "UPDATE ctx0_file_changes SET is_undone = true, content = NULL WHERE id = %(id)s", id=change.id
        )
        if change.kind == "append":
            database.execute(
                """
                UPDATE ctx0_file_changes SET before[1] = before[1] - %(size)s, after[1] = after[1] - %(size)s
                WHERE path = %(path)s AND kind = 'append' AND id > %(id)s AND before[1] >= %(stop)s
                """,
                size=len(change.appended_range),
                stop=change.appended_range.stop,
                id=change.id,
                path=_encode_path(change.path, workspaces.get_workspace()),
            )


def _encode_path(path: Path, workspace: str | None) -> bytes:
    return os.fsencode(encode_path(str(path), workspace))


def _decode_path(stored: bytes, workspace: str | None) -> Path:
    return Path(decode_path(os.fsdecode(stored), workspace))
