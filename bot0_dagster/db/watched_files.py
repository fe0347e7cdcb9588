"""Queries on a watch's checkpoint, and on the attempts that may have changed its files."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from bot0_dagster.db import database, workspaces
from bot0_dagster.models.stored_paths import decode_path, encode_path

_NON_WRITING_TOOLS = ("file_read", "file_glob", "http_request", "notify", "ask_user", "run_agent")


class FileStat(NamedTuple):
    """A tuple, since a checkpoint can hold hundreds of thousands."""

    size: int
    mtime_ns: int
    inode: int
    device: int


@dataclass(frozen=True, kw_only=True)
class WriteInterval:
    """A response command or a tool call, during which an attempt could write files."""

    trigger_name: str
    # The depth of the attempt's event.
    depth: int
    # The seconds since it started and ended. The latter is 0 while it is running.
    start_age: float
    end_age: float


def load_checkpoint(trigger_id: UUID, within: Collection[str] | None = None) -> dict[str, FileStat]:
    """Return the recorded files at or under the paths `within`, or by default all."""
    workspace = workspaces.get_workspace()
    prefixes = {encode_path(path, workspace) for path in within or ()}
    if workspace and any(workspace.startswith(path.rstrip("/") + "/") for path in within or ()):
        prefixes.add(encode_path(workspace, workspace))
    # The range is for the index: "0" is the byte after "/", which is 47.
    filtered_rows = """unnest(%(paths)b::bytea[]) AS prefix, LATERAL (
        SELECT * FROM ctx0_watched_files WHERE trigger_id = %(id)s AND path >= prefix AND path < prefix || '0'
            AND (path = prefix OR get_byte(path, length(prefix)) = 47) OFFSET 0) AS matches"""
    rows = database.fetch_tuples(
        "SELECT path, size, mtime_ns, inode, device FROM "
        + ("ctx0_watched_files WHERE trigger_id = %(id)s" if within is None else filtered_rows),
        id=trigger_id,
        paths=list(map(os.fsencode, prefixes)),
    )
    return {decode_path(os.fsdecode(path), workspace): FileStat(*values) for path, *values in rows}


def save_checkpoint(trigger_id: UUID, stats: Mapping[str, FileStat | None]) -> None:
    """Insert or update the files in `stats`, and delete those whose value is None."""
    workspace = workspaces.get_workspace()
    encoded = {os.fsencode(encode_path(path, workspace)): file_stat for path, file_stat in stats.items()}
    existing = {path: file_stat for path, file_stat in encoded.items() if file_stat}
    database.execute(
        """
        WITH removed AS (
            DELETE FROM ctx0_watched_files
            WHERE trigger_id = %(id)s AND path IN (SELECT unnest(%(deleted)b::bytea[])))
        INSERT INTO ctx0_watched_files SELECT %(id)s, * FROM unnest(
            %(paths)b::bytea[], %(size)b::int8[], %(mtime_ns)b::int8[], %(inode)b::int8[], %(device)b::int8[])
        ON CONFLICT (trigger_id, path) DO UPDATE SET (size, mtime_ns, inode, device)
            = (excluded.size, excluded.mtime_ns, excluded.inode, excluded.device)
        """,
        id=trigger_id,
        deleted=[path for path, file_stat in encoded.items() if not file_stat],
        paths=list(existing),
        **{name: [getattr(file_stat, name) for file_stat in existing.values()] for name in FileStat._fields},
    )


def delete_checkpoint(trigger_id: UUID) -> None:
    database.execute("DELETE FROM ctx0_watched_files WHERE trigger_id = %(id)s", id=trigger_id)


def list_recent_writers(lookback_seconds: float) -> list[WriteInterval]:
    """Return the write intervals of the attempts that ran in the last `lookback_seconds`."""
    return database.fetch_all(
        WriteInterval,
        """
        SELECT e.depth, s.trigger_name,
               extract(epoch FROM clock_timestamp() - span.began)::float AS start_age,
               coalesce(extract(epoch FROM clock_timestamp() - span.ended)::float, 0) AS end_age
        FROM ctx0_sessions s
        JOIN ctx0_trigger_events e ON e.id = s.event_id JOIN ctx0_triggers t ON t.id = s.trigger_id,
        LATERAL (SELECT s.started_at, s.finished_at WHERE t.response_command <> ''
                 UNION ALL
                 SELECT started_at, coalesce(finished_at, s.finished_at) FROM ctx0_tool_calls
                 WHERE event_id = e.id AND started_at >= s.started_at AND tool <> ALL(%(tools)s)
        ) AS span (began, ended)
        WHERE s.status = 'running' OR s.finished_at > now() - make_interval(secs => %(seconds)s)
        """,
        seconds=lookback_seconds,
        tools=list(_NON_WRITING_TOOLS),
    )
