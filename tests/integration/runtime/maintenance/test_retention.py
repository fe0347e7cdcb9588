"""The deletion of expired rows, bot0's and Dagster's."""

from datetime import timedelta

import dagster as dg

from bot0_dagster.db import attempts, retention, seen_ids
from bot0_dagster.orchestration.compat import pruning
from bot0_dagster.orchestration.inline_runs import record_run
from bot0_dagster.runtime.maintenance.retention import prune_history
from tests.support.in_process import (
    deploy_pushed,
    deploy_script,
    enqueue_events,
    poll_trigger,
    process_events,
    store_trigger,
)

STATUSES = ["pending", "running", "waiting", "held", "failed", "completed", "cancelled"]


def count_rows(deployment, *tables):
    return [deployment.run_sql(f"SELECT count(*) FROM {table}")[0]["count"] for table in tables]


def test_only_expired_and_finished_rows_are_pruned(deployment, monkeypatch):
    monkeypatch.setattr(retention, "_BATCH_SIZE", 2)
    trigger, hook = deploy_script(), deploy_pushed("hook", type="webhook", webhook_scheme="token")
    seen_ids.insert_new_keys([(trigger.id, "listed"), (hook.id, "old"), (hook.id, "recent")])
    deployment.add_items(*STATUSES, "completed", "completed")
    poll_trigger()
    process_events()
    poll_trigger()
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = payload->>'item'")
    prune_history()
    assert count_rows(deployment, "ctx0_trigger_events", "ctx0_sessions", "ctx0_trigger_polls") == [9, 9, 3]

    deployment.run_sql(
        "UPDATE ctx0_seen_ids SET seen_at = now() - interval '8 d' WHERE dedupe_key <> 'recent'"
    )
    deployment.write_env(BOT0_KEEP_EVENTS="0s", BOT0_KEEP_POLLS="0s")
    prune_history()
    assert deployment.list_statuses("watch") == STATUSES[:5]
    assert count_rows(deployment, "ctx0_sessions", "ctx0_trigger_polls", "ctx0_spend") == [5, 1, 1]
    assert {row["dedupe_key"] for row in deployment.run_sql("SELECT * FROM ctx0_seen_ids")} == {
        "listed",
        "recent",
    }


def test_finished_dagster_runs_are_pruned_with_their_logs(deployment):
    enqueue_events(store_trigger(), 1, 2)
    finished_id, running_id = (
        record_run(attempts.get_attempt(outcome.claim.session_id)) for outcome in process_events()
    )
    deployment.run_sql("UPDATE bot0_dagster.runs SET status = 'STARTED' WHERE run_id = %s", running_id)
    with dg.DagsterInstance.from_config(str(deployment.home / "dagster")) as instance:
        for age, is_kept in ((timedelta(hours=1), True), (timedelta(0), False)):
            pruning.prune_dagster_tables(age)
            assert instance.has_run(finished_id) == is_kept
            assert bool(instance.all_logs(finished_id)) == is_kept
        assert instance.all_logs(running_id)
    deployment.run_sql("DELETE FROM bot0_dagster.runs")
