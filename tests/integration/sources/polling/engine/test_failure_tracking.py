from concurrent.futures import wait
from contextlib import suppress
from datetime import timedelta

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from bot0_dagster.sources.polling.engine import connectivity, poller, scheduler
from tests.support.in_process import deploy_script, poll_trigger, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")

FETCH_SCRIPT = """import json, os, urllib.request
items = json.load(urllib.request.urlopen(os.environ["TRIGGER_URL"]))
print(json.dumps({"fired": bool(items), "events": [{"payload": item} for item in items]}))"""


def list_alert_titles(deployment):
    return [row["title"] for row in deployment.run_sql("SELECT title FROM ctx0_notifications ORDER BY id")]


def test_an_outage_pauses_after_five_failures_and_loses_nothing(deployment, server):
    server.body = []
    trigger = deploy_script(script=FETCH_SCRIPT, inputs={"url": server.url})
    server.replies = [(503, {}, {})] * 10
    for _ in range(10):
        with suppress(poller.NotPolledError):
            assert poll_trigger().error_class == "transient"
    row = deployment.get_trigger("watch")
    [note] = row["improvement_notes"]
    assert row["status"] == "error_paused"
    assert row["consecutive_failures"] == 5
    assert note["status"] == "open"
    assert note["errorLog"] == row["error_log"]
    assert note["script"] == FETCH_SCRIPT
    assert list_alert_titles(deployment) == ["watch is paused after 5 failed polls"]

    server.replies, server.body = [], ["a", "b", "c"]
    triggers.resume_trigger(trigger.id)
    row = deployment.get_trigger("watch")
    assert row["consecutive_failures"] == 0
    assert row["last_error"] is None
    assert row["error_log"] == []
    assert row["improvement_notes"][0]["status"] == "resolved"
    assert poller.poll_trigger(trigger.id, scheduled=True).poll.event_count == 3


def test_auto_resume_probes_with_exponential_backoff_and_then_resumes(deployment, server):
    server.body = []
    deploy_script(
        script=FETCH_SCRIPT, inputs={"url": server.url}, auto_resume=True, cron_expression="* * * * *"
    )
    server.replies, server.body = [(503, {}, {})] * 10, ["a", "b", "c"]
    for _ in range(5):
        poll_trigger()
    delays = []
    while deployment.get_trigger("watch")["status"] == "error_paused":
        paused = triggers.find_trigger(OPERATOR, "watch")
        delays.append((paused.next_run_at - paused.last_polled_at) // timedelta(minutes=1))
        wait(scheduler.start_probes())
        assert triggers.find_trigger(OPERATOR, "watch").poll_count == paused.poll_count, (
            "a probe ran before it was due"
        )
        deployment.make_due("watch")
        wait(scheduler.start_probes())
    assert delays == [1, 2, 4, 8, 16, 32]
    assert len(deployment.list_events("watch")) == 3
    assert list_alert_titles(deployment) == ["watch is paused after 5 failed polls", "watch has resumed"]


def test_the_error_log_keeps_twenty_through_a_success_and_a_reset(deployment):
    trigger = store_trigger(
        script="cat source/error >&2 && exit 1; echo '{\"fired\": false}'", script_name="a.sh"
    )
    for number in range(24):
        (deployment.source / "error").write_text(f"error {number}")
        poll_trigger()
        if number % 4 == 2:
            (deployment.source / "error").unlink()
            poll_trigger()
            assert triggers.find_trigger(OPERATOR, "watch").consecutive_failures == 0
            assert triggers.find_trigger(OPERATOR, "watch").last_error is None
    triggers.reset_state(trigger.id)
    row = deployment.get_trigger("watch")
    assert [entry["error"] for entry in row["error_log"]] == [f"error {number}" for number in range(4, 24)]
    assert row["status"] == "active"
    assert row["consecutive_failures"] == 1
    assert row["last_error"] == "error 23"


def test_three_auth_failures_add_a_note_to_reauthenticate(deployment):
    store_trigger(script="exit('401 Unauthorized')")
    poll_trigger(), poll_trigger()
    assert triggers.find_trigger(OPERATOR, "watch").improvement_notes == []
    poll_trigger(), poll_trigger()
    [note] = triggers.find_trigger(OPERATOR, "watch").improvement_notes
    assert note.suggestedFix == "Re-authenticate the connection."
    assert triggers.find_trigger(OPERATOR, "watch").status == "active"


def test_failures_just_after_a_suspend_do_not_count(deployment, monkeypatch):
    monkeypatch.setattr(connectivity, "_resumed_at", connectivity._resumed_at)
    monkeypatch.setattr(connectivity, "_clock_offset", connectivity._clock_offset - 3600)
    store_trigger(script="exit('Connection refused')")
    store_trigger("buggy", script="exit('KeyError')")
    assert (
        poll_trigger().summary
        == "Connection refused (not counted: the machine had just resumed from suspend)"
    )
    poll_trigger("buggy")
    assert [deployment.get_trigger(name)["consecutive_failures"] for name in ("watch", "buggy")] == [0, 1]


def test_failures_while_offline_do_not_count(deployment, monkeypatch):
    store_trigger(script="exit('Temporary failure in name resolution')")
    for offline in (True, False):
        monkeypatch.setattr(connectivity, "is_offline", lambda offline=offline: offline)
        poll_trigger()
    errors = [entry["error"] for entry in deployment.get_trigger("watch")["error_log"]]
    assert [error.endswith("(not counted: the machine was offline)") for error in errors] == [True, False]
    assert deployment.get_trigger("watch")["consecutive_failures"] == 1
