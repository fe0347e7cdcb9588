"""Deletes Dagster's old ticks, runs and logs. Dagster's API would take several queries for each run."""

from datetime import timedelta

from bot0_dagster.db import retention
from bot0_dagster.orchestration.compat.storage import SCHEMA, create_tables

_CUTOFF = "(now() - %(age)s) AT TIME ZONE 'UTC'"
_EXPIRY_CONDITIONS = {
    # A killed daemon leaves its ticks STARTED.
    "job_ticks": f"timestamp < {_CUTOFF} - CASE status WHEN 'STARTED' THEN interval '1 h' ELSE '0' END",
    "runs": f"update_timestamp < {_CUTOFF} AND status IN ('SUCCESS', 'FAILURE', 'CANCELED')",
    "event_logs": f"timestamp < {_CUTOFF} AND NOT EXISTS (SELECT FROM {SCHEMA}.runs WHERE run_id = t.run_id)",
    "asset_event_tags": f"event_timestamp < {_CUTOFF}",
    "asset_check_executions": f"""evaluation_event_timestamp < {_CUTOFF} AND EXISTS (
        SELECT FROM {SCHEMA}.asset_check_executions
        WHERE asset_key = t.asset_key AND check_name = t.check_name AND id > t.id)""",
}


def prune_dagster_tables(age: timedelta) -> None:
    create_tables()
    for table, condition in _EXPIRY_CONDITIONS.items():
        retention.delete_in_batches(f"{SCHEMA}.{table}", condition, age)
