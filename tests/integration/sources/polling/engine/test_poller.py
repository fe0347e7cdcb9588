from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bot0_dagster.common import exact_json
from bot0_dagster.db import polls
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.state import State
from bot0_dagster.services import deploy, events, triggers
from bot0_dagster.sources.polling.engine import poller
from bot0_dagster.system import temporary_directories
from tests.support.deployment import GATED
from tests.support.in_process import build_script, deploy_script, poll_trigger, process_events, store_trigger
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("deployment")

FETCH_SCRIPT = """import json, os, urllib.request
items = json.load(urllib.request.urlopen(os.environ["TRIGGER_URL"]))
events = [{"id": item, "payload": item} for item in items]
print(json.dumps({"fired": True, "events": events, "newState": {}}))"""


def list_items(deployment, name="watch"):
    return [event["payload"]["item"] for event in deployment.list_events(name)]


@contextmanager
def start_blocked_poll(deployment, trigger):
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(poller.poll_trigger, trigger.id, scheduled=False)
        wait_until((deployment.source / "started").exists)
        try:
            yield future
        finally:
            (deployment.source / "go").touch()


def test_seeding_skips_history_and_then_each_item_fires_once(deployment):
    deployment.add_items("old")
    deploy_script()
    assert poll_trigger().outcome == "quiet"
    deployment.add_items("a", "b")
    assert poll_trigger().summary == "Fired 2 events."
    assert poll_trigger().summary == "Nothing new."
    row = deployment.get_trigger("watch")
    assert list_items(deployment) == ["a", "b"]
    assert row["state"] == {"seen": 3}
    assert row["poll_count"] == 3
    assert row["fire_count"] == 1


def test_ids_dedupe_from_the_seeding_poll_until_a_reset(deployment, server):
    server.body = ["999"]
    trigger = deploy_script(script=FETCH_SCRIPT, inputs={"url": server.url})
    server.body = ["1000", "999", "1000"]
    assert poll_trigger().summary == "Fired 1 event (2 already seen)."
    assert poll_trigger().summary == "Nothing new (3 already seen)."
    assert [poll.duplicate_count for poll in polls.list_recent_polls(trigger.id, 3)] == [0, 2, 3]
    triggers.reset_state(trigger.id)
    poll_trigger()
    assert [event["payload"] for event in deployment.list_events("watch")] == ["1000", "1000", "999"]


def test_state_reaches_the_script_exactly(deployment):
    text = '{"z": 1.0, "a": 1.2345E+30, "nul": "\\u0000", "big": "' + "x" * 300_000 + '"}'
    copy_state = "import shutil, sys; shutil.copy(sys.argv[2], 'source/copy')\n"
    result = f'{{"fired": false, "newState": {text}}}'
    store_trigger(script=f"{copy_state}print({result!r})")
    poll_trigger(), poll_trigger()
    assert (deployment.source / "copy").read_text() == text


def test_unstorable_payloads_are_stored_with_the_others(deployment):
    unstorable = '{"id": "a\\u0000", "payload": {"k\\u0000": "\\u0000", "n": 0.10000000000000000001}}'
    result = f'{{"fired": true, "events": [{unstorable}, {{"id": "a", "payload": "\\\\u0000"}}]}}'
    store_trigger(script=f"import sys; sys.stderr.write('log\\0'); print({result!r})")
    assert poll_trigger().log == "log\ufffd [1 character that Postgres cannot store replaced with U+FFFD]"
    first, second = events.list_events(OPERATOR, "watch", None)
    assert exact_json.dumps(first.payload) == '{"k\ufffd": "\ufffd", "n": 0.10000000000000000001}'
    assert first.note[:12] == "2 characters"
    assert second.payload == "\\u0000"
    assert second.note is None
    assert "0.10000000000000000001" in deployment.run_command("events", "watch", "--json")


def test_state_set_in_sql_takes_effect(deployment):
    deployment.add_items("a", "b")
    deploy_script()
    deployment.run_sql("""UPDATE ctx0_triggers SET state = '{"seen": 1}'""")
    poll_trigger()
    assert list_items(deployment) == ["b"]


@pytest.mark.parametrize(
    ("script", "error_class"),
    [
        (build_script({"fired": True, "events": [{}], "newState": {"n": 1}}) + "\nexit(1)", "script_bug"),
        (
            build_script({"fired": True, "events": [{}], "newState": {"n": 1}})
            + "\nprint('{\"fired\": false}')",
            "invalid_output",
        ),
        ("import sys; sys.exit('nul \\0')", "script_bug"),
        ("import time; time.sleep(60)", "timeout"),
    ],
)
def test_a_failed_poll_runs_no_response_and_keeps_the_state(deployment, model, script, error_class):
    deployment.write_env(**model.settings)
    trigger = store_trigger(script=script, response_prompt="Look.", timeout_seconds=1)
    triggers.set_state(trigger.id, State.from_value({"n": 0}, ""))
    result = poll_trigger()
    row = deployment.get_trigger("watch")
    assert result.outcome == "failed"
    assert result.error_class == error_class
    assert row["state"] == {"n": 0}
    assert row["poll_count"] == 1
    assert row["consecutive_failures"] == 1
    assert row["error_log"][0].keys() >= {"timestamp", "error", "stderr", "exit_code", "duration_ms"}
    assert deployment.list_events("watch") == []
    assert process_events() == []
    assert model.requests == []


def test_a_failure_in_the_commit_stores_neither_state_nor_events(deployment):
    deploy_script()
    deployment.add_items("a")
    deployment.run_sql("ALTER TABLE ctx0_trigger_polls ADD CONSTRAINT broken CHECK (false) NOT VALID")
    try:
        with pytest.raises(Exception, match="broken"):
            poll_trigger()
    finally:
        deployment.run_sql("ALTER TABLE ctx0_trigger_polls DROP CONSTRAINT broken")
    assert deployment.get_trigger("watch")["state"] == {"seen": 0}
    assert list_items(deployment) == []
    assert poll_trigger().event_count == 1


@pytest.mark.parametrize(
    "change_trigger",
    [
        triggers.pause_trigger,
        triggers.reset_state,
        lambda trigger_id: deploy.apply_proposal(
            OPERATOR, deploy.propose_edit(OPERATOR, str(trigger_id), {"description": "new"})
        ),
    ],
)
def test_an_overtaken_poll_commits_nothing_and_the_next_finds_the_same(deployment, change_trigger):
    deployment.add_items("a")
    trigger = store_trigger(script=GATED)
    with start_blocked_poll(deployment, trigger) as future:
        assert not deployment.run_sql("SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'")
        change_trigger(trigger.id)
    assert future.result().poll.outcome == "overtaken"
    assert deployment.get_trigger("watch")["state"] == {}
    assert list_items(deployment) == []
    triggers.resume_trigger(trigger.id)
    poll_trigger()
    assert list_items(deployment) == ["a"]


def test_a_poll_of_a_deleted_trigger_leaves_nothing(deployment):
    deployment.add_items("a")
    trigger = store_trigger(script=GATED)
    with start_blocked_poll(deployment, trigger) as future:
        triggers.delete_trigger(trigger)
    assert future.result().poll.outcome == "overtaken"
    assert (
        deployment.run_sql("SELECT 1 FROM ctx0_trigger_events UNION SELECT 1 FROM ctx0_trigger_polls") == []
    )


def test_a_poll_that_lost_its_lease_commits_nothing(deployment):
    deployment.add_items("a")
    trigger = store_trigger(script=GATED)
    with start_blocked_poll(deployment, trigger) as future:
        deployment.run_sql("UPDATE ctx0_triggers SET poll_lease_expires_at = now()")
        assert polls.acquire_lease(trigger.id, 60)
    assert future.result().poll.outcome == "overtaken"
    assert list_items(deployment) == []


@pytest.mark.parametrize(
    ("policy", "polled_count", "skipped_count"), [("latest", 1, 72), ("skip", 0, 73), ("all", 73, 0)]
)
def test_the_missed_policy_applies_after_three_days_of_downtime(
    deployment, policy, polled_count, skipped_count
):
    slot = (datetime.now(UTC) - timedelta(minutes=30)).replace(second=0, microsecond=0)
    script = 'echo "$BOT0_SCHEDULED_AT" >> source/items; echo \'{"fired": false}\''
    trigger = store_trigger(
        script=script,
        script_name="a.sh",
        cron_expression=f"{slot.minute} * * * *",
        cron_timezone="UTC",
        missed=policy,
    )
    deployment.run_sql("UPDATE ctx0_schedules SET next_run_at = %s", slot - timedelta(days=3))
    with suppress(poller.NotPolledError):
        while True:
            poller.poll_trigger(trigger.id, scheduled=True)
    slots = (deployment.source / "items").read_text().split()
    assert slots == [
        (slot - timedelta(hours=hours_ago)).isoformat() for hours_ago in reversed(range(polled_count))
    ]
    gaps = [row.summary for row in events.list_polls(OPERATOR, "watch", 100) if row.outcome == "missed"]
    first = (slot - timedelta(days=3)).isoformat()
    assert [gap.partition(" to ")[0] for gap in gaps] == (
        [f"Skipped {skipped_count} slots: {first}"] if skipped_count else []
    )
    assert triggers.find_trigger(OPERATOR, "watch").next_run_at == slot + timedelta(hours=1)


def test_only_the_directory_of_a_killed_poll_is_deleted(deployment):
    store_trigger(
        script="import os, time; open('source/at', 'w').write(os.environ['TMPDIR']); time.sleep(30)"
    )
    with deployment.start_command("poll", "watch") as process:
        directory = Path(
            wait_until(lambda: (marker := deployment.source / "at").exists() and marker.read_text())
        )
        temporary_directories.delete_orphaned_directories()
        assert (directory / "state.json").exists()
        process.kill()
    temporary_directories.delete_orphaned_directories()
    assert not directory.exists()
