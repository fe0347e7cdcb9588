"""Queries that rewrite the absolute paths inside stored JSON and text after the workspace has moved."""

from functools import partial
from typing import NamedTuple

from psycopg.types.json import Json as JsonText

from bot0_dagster.common import exact_json
from bot0_dagster.db import daemons, database
from bot0_dagster.models.daemon import WorkspaceStatus
from bot0_dagster.models.stored_paths import replace_directory

_LOCAL_TRIGGER_IDS = "SELECT id FROM ctx0_triggers WHERE target_daemon_id = %(daemon)s"


class WorkspaceRecord(NamedTuple):
    directory: str | None
    status: WorkspaceStatus


def get_workspace_record() -> WorkspaceRecord:
    query = "SELECT workspace, workspace_status FROM ctx0_daemons WHERE id = %(id)s"
    return WorkspaceRecord(*database.fetch_tuples(query, id=daemons.get_local_daemon().id)[0])


def rewrite_watch_payloads(old_directory: str, new_directory: str) -> None:
    """Rewrite `path` and `old_path` in the events of this daemon's watches, also inside digests."""
    old_prefix, new_prefix = (
        exact_json.dumps(f"{directory}/").removesuffix('"') for directory in (old_directory, new_directory)
    )
    database.execute(
        f"""
        UPDATE ctx0_trigger_events SET payload = replace(payload::text, %(old)s, %(new)s)::json
        WHERE trigger_id IN ({_LOCAL_TRIGGER_IDS} AND type = 'watch') AND strpos(payload::text, %(old)s) > 0
        """,
        daemon=daemons.get_local_daemon().id,
        old=old_prefix,
        new=new_prefix,
    )


def rewrite_agent_checkpoints(old_directory: str, new_directory: str) -> None:
    """Rewrite the messages and tool calls that this daemon's interrupted agents will resume from."""
    rewrite = partial(replace_directory, old_directory=old_directory, new_directory=new_directory)
    for event_id in database.fetch_column(
        f"""
        SELECT id FROM ctx0_trigger_events
        WHERE trigger_id IN ({_LOCAL_TRIGGER_IDS}) AND checkpoint IS NOT NULL FOR UPDATE
        """,
        daemon=daemons.get_local_daemon().id,
    ):
        checkpoint = database.fetch_value(
            "SELECT checkpoint FROM ctx0_trigger_events WHERE id = %(id)s", id=event_id
        )
        database.execute(
            "UPDATE ctx0_trigger_events SET checkpoint = %(checkpoint)s WHERE id = %(id)s",
            id=event_id,
            checkpoint=rewrite(checkpoint),
        )
        for call in database.fetch_rows(
            "SELECT id, arguments, reason, result FROM ctx0_tool_calls WHERE event_id = %(id)s", id=event_id
        ):
            database.execute(
                """
                UPDATE ctx0_tool_calls SET arguments = %(arguments)s, reason = %(reason)s, result = %(result)s
                WHERE id = %(id)s
                """,
                id=call["id"],
                arguments=JsonText(rewrite(call["arguments"])),
                reason=rewrite(call["reason"]),
                result=rewrite(call["result"]),
            )


def rewrite_proposals(old_directory: str, new_directory: str) -> None:
    """Rewrite what each undecided proposal shows and will apply, unless it is for another daemon."""
    rewrite = partial(replace_directory, old_directory=old_directory, new_directory=new_directory)
    local_id = str(daemons.get_local_daemon().id)
    for row in database.fetch_rows(
        "SELECT id, arguments, plan FROM ctx0_proposals WHERE decision IS NULL FOR UPDATE"
    ):
        if row["plan"].get("definition", {}).get("target_daemon_id", local_id) == local_id:
            database.execute(
                "UPDATE ctx0_proposals SET arguments = %(arguments)s, plan = %(plan)s WHERE id = %(id)s",
                id=row["id"],
                arguments=JsonText(rewrite(row["arguments"])),
                plan=JsonText(rewrite(row["plan"])),
            )
