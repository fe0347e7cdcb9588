"""Converts a trigger's paths between absolute, in memory, and relative to its daemon's workspace, in rows."""

from collections.abc import Callable, Sequence
from functools import partial
from uuid import UUID

from bot0_dagster.db import daemons, database
from bot0_dagster.db.database import Row
from bot0_dagster.models.options import Declaration, Fields, collect_declarations, map_path_fields
from bot0_dagster.models.stored_paths import decode_path, encode_path
from bot0_dagster.models.trigger import Definition

# What `decode_paths` needs, in a query on `ctx0_triggers t`. An agent file is on the daemon that loaded it.
WORKSPACE_COLUMNS = """
    (SELECT workspace FROM ctx0_daemons WHERE id = t.target_daemon_id) AS target_workspace,
    (SELECT workspace FROM ctx0_daemons WHERE id = t.source_daemon_id) AS source_workspace
"""

type _PathConverter = Callable[[str], str]


def get_workspace(daemon_id: UUID | None = None) -> str | None:
    """Return the recorded workspace of `daemon_id`, by default this daemon's, or None if it has none yet."""
    workspace: str | None = database.fetch_value(
        "SELECT workspace FROM ctx0_daemons WHERE id = %(id)s", id=daemon_id or daemons.get_local_daemon().id
    )
    return workspace


def decode_paths(fields: Fields, row: Row, declarations: Sequence[Declaration]) -> Fields:
    """Return `fields` with absolute paths. `row` has the WORKSPACE_COLUMNS."""
    target, source = (
        partial(decode_path, workspace=row[f"{role}_workspace"]) for role in ("target", "source")
    )
    return _convert_paths(fields, declarations, target, source)


def decode_row(row: Row) -> Row:
    """Return `row` without its WORKSPACE_COLUMNS, and with an absolute `cwd` and `agent_file`."""
    decoded = decode_paths(row, row, collect_declarations(Definition))
    del decoded["target_workspace"], decoded["source_workspace"]
    return decoded


def encode_paths(fields: Fields, target_daemon_id: UUID, declarations: Sequence[Declaration]) -> Fields:
    """Return `fields` with paths in their stored form. Only this daemon's agent files are ever written."""
    target, source = (partial(encode_path, workspace=get_workspace(key)) for key in (target_daemon_id, None))
    return _convert_paths(fields, declarations, target, source)


def _convert_paths(
    fields: Fields,
    declarations: Sequence[Declaration],
    convert: _PathConverter,
    convert_file_path: _PathConverter,
) -> Fields:
    converted = map_path_fields(declarations, fields, convert)
    if file := fields.get("agent_file"):
        aliases = {name: convert(path) for name, path in file.get("aliases", {}).items()}
        converted["agent_file"] = file | {"path": convert_file_path(file["path"]), "aliases": aliases}
    return converted
