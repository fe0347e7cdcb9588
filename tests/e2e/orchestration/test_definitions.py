"""The sensors, jobs and assets of a running `bot0 up`, driven through Dagster's GraphQL API, CLI and UI."""

import json
import subprocess
from datetime import timedelta

import psutil
import pytest

from tests.support.dagster_ui import REPOSITORY, Sensor, get_run_messages, get_run_status, list_sensor_names
from tests.support.deployment import BIN, GATED, HANGING, Deployment, is_alive
from tests.support.servers import Model, Server
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("stack"))
    deployment.write_env()
    with deployment.run_up():
        yield deployment


def run_dagster_cli(deployment, *arguments):
    dagster_home = deployment.home / "dagster"
    env = deployment.env | {"DAGSTER_HOME": str(dagster_home)}
    result = subprocess.run(
        [BIN / "dagster", *arguments], cwd=dagster_home, env=env, capture_output=True, text=True
    )
    return result.stdout + result.stderr


def get_state(deployment, name):
    return deployment.get_trigger(name)["state"]


def wait_until_completed(deployment, name, event_count):
    wait_until(lambda: deployment.list_statuses(name) == ["completed"] * event_count)
    return deployment.list_events(name)


def start_hanging_run(deployment, name):
    (deployment.source / "pid").unlink(missing_ok=True)
    deployment.deploy_script(name, "--command", f"test -e source/pid || {{ {HANGING}; }}")
    deployment.add_items("a", file=name)
    deployment.run_command("poll", name)
    wait_until((deployment.source / "pid").exists)
    return deployment.list_events(name)[0], (deployment.source / "pid").read_text()


def test_sensor_polls_when_due_and_each_tick_reports_the_outcome(stack):
    stack.deploy_script("first-trigger", "--command", "echo the answer")
    sensor = Sensor.from_trigger(stack, "first-trigger")
    assert sensor.ticks == []
    assert sensor.cursor == '{"seen": 0}'

    stack.add_items("private text", "b", file="first-trigger")
    due = stack.make_due("first-trigger", 7)
    events = wait_until_completed(stack, "first-trigger", 2)
    assert stack.get_trigger("first-trigger")["last_polled_at"] - due >= timedelta(0)
    [tick] = wait_until(lambda: sensor.ticks)
    assert tick["runKeys"] == [f"Fired 2 events. First: {events[0]['id']}"]
    assert tick["runIds"] == [events[0]["run_id"]]
    wait_until(lambda: get_run_status(stack, events[0]["run_id"]) == "SUCCESS")
    assert f"event {events[0]['id']} completed: the answer" in get_run_messages(stack, events[0]["run_id"])
    assert "private text" not in str(stack.run_sql("SELECT * FROM bot0_dagster.runs, bot0_dagster.job_ticks"))
    assert sensor.cursor == '{"seen": 2}'

    stack.make_due("first-trigger")
    assert wait_until(lambda: sensor.ticks[1:])[0]["skipReason"] == "Nothing new."
    (stack.source / "first-trigger").unlink()
    stack.make_due("first-trigger")
    [failed] = wait_until(lambda: sensor.ticks[2:])
    assert failed["status"] == "FAILURE"
    assert "FileNotFoundError" in str(failed["error"])
    assert len(sensor.ticks) == stack.get_trigger("first-trigger")["poll_count"] == 3

    stack.run_command("delete", "first-trigger", "--yes")
    wait_until(lambda: sensor.name not in list_sensor_names(stack), 15)


def test_cursor_mirrors_the_state_in_both_directions(stack):
    stack.add_items("a", "b", file="mirror")
    stack.deploy_script("mirror", "--notify")
    sensor = Sensor.from_trigger(stack, "mirror")

    sensor.set_cursor('{"seen": 1}')
    assert get_state(stack, "mirror") == {"seen": 1}
    assert sensor.cursor == '{"seen": 1}'
    assert "The cursor is not valid JSON" in str(sensor.set_cursor("{seen: 0}"))
    assert "must be a JSON object" in str(sensor.set_cursor("[]"))
    assert stack.run_json("poll", "mirror")["event_count"] == 1
    assert sensor.cursor == '{"seen": 2}'

    large = {"seen": 2, "padding": "x" * 10_000}
    sensor.set_cursor(json.dumps(large))
    assert sensor.cursor.startswith("md5:")
    sensor.set_cursor(sensor.cursor)
    assert get_state(stack, "mirror") == large

    sensor.stop()
    sensor.set_cursor(None)
    assert get_state(stack, "mirror") == {}
    assert stack.get_trigger("mirror")["status"] == "paused"


def test_sensor_status_mirrors_the_trigger_status(stack):
    stack.add_items("a", file="switch")
    stack.deploy_script("switch", "--notify")
    sensor = Sensor.from_trigger(stack, "switch")
    sensor.stop()
    assert stack.get_trigger("switch")["status"] == "paused"
    stack.run_command("resume", "switch")
    assert sensor.state["status"] == "RUNNING"
    stack.run_sql(
        "UPDATE ctx0_triggers SET status = 'error_paused', consecutive_failures = 5 WHERE name = 'switch'"
    )
    assert sensor.state["status"] == "STOPPED"
    sensor.start()
    row = stack.get_trigger("switch")
    assert row["status"] == "active"
    assert row["consecutive_failures"] == 0
    assert row["state"] == {"seen": 1}


def test_cursor_edit_during_a_tick_discards_the_poll(stack):
    (stack.source / "go").touch()
    stack.deploy_script("racing", "--notify", script=GATED)
    sensor = Sensor.from_trigger(stack, "racing")
    (stack.source / "go").unlink()
    (stack.source / "started").unlink()
    stack.add_items("a", "b", "c", file="racing")
    stack.make_due("racing")
    wait_until((stack.source / "started").exists)
    sensor.set_cursor('{"seen": 2}')
    (stack.source / "go").touch()
    assert [event["payload"] for event in wait_until_completed(stack, "racing", 1)] == [{"item": "c"}]
    assert "the trigger was changed" in sensor.ticks[0]["skipReason"]


def test_preview_and_its_commit_change_nothing(stack):
    stack.add_items("a", file="preview")
    stack.deploy_script("preview", "--notify")
    stack.add_items("b", file="preview")
    sensor, before = Sensor.from_trigger(stack, "preview"), stack.get_trigger("preview")
    assert sensor.preview(sensor.cursor)["skipReason"] == "Preview: would fire 1 event (item)."
    result = sensor.preview('{"seen": 0}')
    assert result["skipReason"] == "Preview: would fire 2 events (item)."
    assert result["runRequests"] == []
    sensor.set_cursor(result["cursor"])
    assert "would fire 1 event" in run_dagster_cli(stack, "sensor", "preview", sensor.name)
    assert stack.get_trigger("preview") == before
    assert stack.list_events("preview") == []
    assert sensor.ticks == []


def test_dagster_cli_edits_the_cursor_and_the_status(stack):
    stack.deploy_script("by-cli", "--notify")
    name = Sensor.from_trigger(stack, "by-cli").name
    run_dagster_cli(stack, "sensor", "cursor", name, "--set", '{"seen": 9}')
    run_dagster_cli(stack, "sensor", "stop", name)
    assert get_state(stack, "by-cli") == {"seen": 9}
    assert stack.get_trigger("by-cli")["status"] == "paused"
    run_dagster_cli(stack, "sensor", "cursor", name, "--delete")
    run_dagster_cli(stack, "sensor", "start", name)
    assert get_state(stack, "by-cli") == {}
    assert stack.get_trigger("by-cli")["status"] == "active"


def test_terminating_a_run_cancels_its_events(stack):
    event, pid = start_hanging_run(stack, "terminated")
    stack.query_graphql(
        "mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=event["run_id"]
    )
    wait_until(lambda: get_run_status(stack, event["run_id"]) == "CANCELED")
    assert stack.list_statuses("terminated") == ["cancelled"]
    assert not is_alive(pid)
    stack.run_command("replay", event["id"])
    wait_until_completed(stack, "terminated", 1)


def test_killed_worker_fails_its_run_and_the_event_is_retried(stack):
    event, pid = start_hanging_run(stack, "killed")
    wait_until(
        lambda: stack.run_sql(
            "SELECT 1 FROM bot0_dagster.run_tags WHERE key = 'bot0/worker' AND run_id = %s", event["run_id"]
        )
    )
    psutil.Process(int(event["holder"].split()[0])).kill()
    assert wait_until_completed(stack, "killed", 1)[0]["attempts"] == 2
    assert not is_alive(pid)
    wait_until(lambda: get_run_status(stack, event["run_id"]) == "FAILURE", 60, interval=0.5)


def test_run_fails_with_its_event_and_reexecution_retries_only_that_event(stack):
    stack.deploy_script("fragile", "--command", "tee -a source/tried | grep -q good || test -e source/fixed")
    stack.add_items("good", "bad", file="fragile")
    stack.run_command("poll", "fragile")
    wait_until(lambda: stack.list_statuses("fragile") == ["completed", "failed"])
    run_id = stack.list_events("fragile")[1]["run_id"]
    wait_until(lambda: get_run_status(stack, run_id) == "FAILURE")
    (stack.source / "fixed").touch()
    query = """mutation($id: String!) {
        launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_FAILURE}) {
        __typename } }"""
    assert (
        stack.query_graphql(query, id=run_id)["data"]["launchRunReexecution"]["__typename"]
        == "LaunchRunSuccess"
    )
    wait_until_completed(stack, "fragile", 2)
    assert (stack.source / "tried").read_text().count("good") == 1


def test_trigger_has_two_assets_with_materializations_and_a_health_check(stack):
    stack.deploy_script("graphed", "--command", "grep -q good")
    prefix = stack.get_trigger("graphed")["id"].hex[:8]
    query = """query($key: AssetKeyInput!) { assetNodeOrError(assetKey: $key) { ... on AssetNode {
        dependencyKeys { path }
        assetMaterializations { metadataEntries { label ... on TextMetadataEntry { text } } }
        assetChecksOrError { ... on AssetChecks { checks { executionForLatestMaterialization { status } } } }
    } } }"""

    def query_node():
        key = {"path": [prefix, "graphed_response"]}
        return stack.query_graphql(query, key=key)["data"]["assetNodeOrError"]

    def query_check_status():
        [check] = query_node()["assetChecksOrError"]["checks"]
        return (check["executionForLatestMaterialization"] or {}).get("status")

    assert wait_until(query_node, interval=0.3)["dependencyKeys"] == [{"path": [prefix, "graphed_source"]}]
    for item, status in (("good", "SUCCEEDED"), ("bad", "FAILED")):
        stack.add_items(item, file="graphed")
        stack.run_command("poll", "graphed")
        wait_until(lambda: stack.list_statuses("graphed")[-1] in ("completed", "failed"))
        wait_until(
            lambda: len(query_node()["assetMaterializations"]) == len(stack.list_events("graphed")),
            interval=0.3,
        )
        wait_until(lambda status=status: query_check_status() == status, interval=0.3)
    entries = [
        {entry["label"]: entry.get("text") for entry in materialization["metadataEntries"]}
        for materialization in query_node()["assetMaterializations"]
    ]
    assert [entry["outcome"] for entry in entries] == ["failed", "completed"]
    assert {"cost_usd", "tokens", "latency_seconds"} <= entries[0].keys()
    launch = """mutation($p: ExecutionParams!) {
        launchRun(executionParams: $p) { ... on LaunchRunSuccess { run { id } } } }"""
    check_selection = [{"assetKey": {"path": [prefix, "graphed_response"]}, "name": "health"}]
    selector = REPOSITORY | {
        "jobName": "check_health",
        "assetSelection": [],
        "assetCheckSelection": check_selection,
    }
    run_id = stack.query_graphql(launch, p={"selector": selector})["data"]["launchRun"]["run"]["id"]
    wait_until(lambda: get_run_status(stack, run_id) == "SUCCESS", 60, interval=0.5)


def test_cursor_reset_and_backfill_in_the_browser(stack, tab):
    for name in ("selected-a", "skipped", "selected-b"):
        stack.deploy_script(name, "--command", "test -e source/ready")
        stack.add_items("x", file=name)
        stack.run_command("poll", name)
    wait_until(lambda: stack.list_statuses("selected-b") == ["failed"])
    (stack.source / "ready").touch()
    stack.run_command("edit", "selected-b", "--command-budget", "1")
    tab.set_default_timeout(90_000)
    ui = stack.ui_url
    tab.goto(stack.run_json("console")["url"])

    tab.goto(f"{ui}/locations/bot0@bot0/sensors/{Sensor.from_trigger(stack, 'skipped').name}")
    tab.get_by_role("button", name="Edit").click()
    tab.get_by_role("dialog").get_by_role("textbox").fill("")
    tab.get_by_role("button", name="Set cursor value").click()
    wait_until(lambda: get_state(stack, "skipped") == {})

    wait_until(
        lambda: stack.run_sql("SELECT 1 FROM bot0_dagster.dynamic_partitions WHERE partition = 'selected-b'")
    )
    tab.goto(f"{ui}/assets/replay")
    tab.get_by_role("button", name="Materialize").first.click()
    dialog = tab.get_by_role("dialog")
    dialog.get_by_role("button", name="Latest").wait_for()
    dialog.get_by_role("button", name="All").first.click()
    dialog.get_by_text("Select a partition or create one").click()
    for name in ("selected-a", "selected-b"):
        tab.get_by_text(name, exact=True).first.click()
    dialog.get_by_text("Launch runs to materialize").click()
    dialog.get_by_role("button", name="Launch backfill").click()
    wait_until(
        lambda: (
            stack.list_statuses("selected-a") + stack.list_statuses("selected-b") == ["completed", "held"]
        ),
        120,
        0.5,
    )
    assert stack.list_statuses("skipped") == ["failed"]
    assert stack.list_events("selected-b")[0]["reason"] == "budget"


def test_replay_with_all_repeats_the_completed_events_of_the_day(stack):
    stack.deploy_script("again", "--command", "true")
    stack.add_items("old", "new", file="again")
    stack.run_command("poll", "again")
    old, new = wait_until_completed(stack, "again", 2)
    stack.run_sql(
        "UPDATE ctx0_trigger_events SET created_at = now() - interval '2 days' WHERE id = %s", old["id"]
    )
    wait_until(
        lambda: stack.run_sql("SELECT 1 FROM bot0_dagster.dynamic_partitions WHERE partition = 'again'")
    )
    launch = {
        "selector": REPOSITORY | {"jobName": "__ASSET_JOB"},
        "runConfigData": {"ops": {"replay": {"config": {"all": True}}}},
        "executionMetadata": {
            "tags": [{"key": "dagster/partition", "value": f"{new['created_at'].astimezone():%F}|again"}]
        },
    }
    stack.query_graphql(
        "mutation($p: ExecutionParams!) { launchRun(executionParams: $p) { __typename } }", p=launch
    )
    wait_until(lambda: [event["attempts"] for event in stack.list_events("again")] == [1, 2])


def test_added_api_key_releases_held_events_and_the_output_is_notified(stack):
    stack.deploy_script("asking", "--prompt", "Look: {{event_payload}}", "--notify")
    stack.add_items("a", file="asking")
    stack.run_command("poll", "asking")
    wait_until(lambda: stack.list_statuses("asking") == ["held"])
    with Model() as model, Server() as target:
        model.replies = [(429, {}, {"Retry-After": "3"})]
        stack.write_env(**model.settings, BOT0_NOTIFY=f"json://{target.address}")
        wait_until(lambda: any(request.body["message"] == model.text for request in target.requests), 60)
        assert model.requests[1].at - model.requests[0].at >= 3
    stack.write_env()


def test_default_launcher_runs_and_terminates_without_a_worker_pool(stack):
    pipe = stack.home / "runs.fifo"
    pipe.rename(stack.home / "runs.disabled")
    try:
        wait_until(lambda: not stack.run_sql("SELECT 1 FROM bot0_dagster.runs WHERE status LIKE 'START%'"))
        event, pid = start_hanging_run(stack, "stock")
        assert "multiprocessing" in " ".join(psutil.Process(int(event["holder"].split()[0])).cmdline())
        stack.query_graphql(
            "mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=event["run_id"]
        )
        wait_until(lambda: get_run_status(stack, event["run_id"]) == "CANCELED")
        assert stack.list_statuses("stock") == ["cancelled"]
        assert not is_alive(pid)
    finally:
        (stack.home / "runs.disabled").rename(pipe)


def test_poll_that_outlasts_its_tick_commits_and_the_inbox_requests_the_run(stack):
    (stack.source / "go").touch()
    stack.deploy_script("slow", "--notify", "--timeout", "120", script=GATED)
    sensor = Sensor.from_trigger(stack, "slow")
    (stack.source / "go").unlink()
    stack.add_items("a", file="slow")
    stack.make_due("slow")
    assert "still running" in wait_until(lambda: sensor.ticks, 60, interval=0.5)[0]["skipReason"]
    (stack.source / "go").touch()
    [event] = wait_until_completed(stack, "slow", 1)
    inbox = Sensor(stack, "inbox")
    wait_until(lambda: any(event["run_id"] in tick["runIds"] for tick in inbox.ticks))


def test_agent_files_are_reloaded_and_their_events_get_runs(stack):
    keys = "trigger: {type: watch, paths: [drop], debounce: 50ms}\ncommand: echo %s"
    stack.write_file("drop/before.txt", "old")
    stack.write_agent("ticker", "trigger: {type: schedule, every: 1s}\ncommand: cat")
    path = stack.write_agent("dropped", keys % "first")

    def list_outputs():
        return [attempt["output"] for attempt in stack.run_json("logs", "dropped")]

    def select_column(column):
        return [row[column] for row in stack.run_sql("SELECT * FROM ctx0_triggers WHERE name = 'dropped'")]

    wait_until(lambda: select_column("status") == ["active"])
    stack.write_file("drop/a.txt", "a")
    [event] = wait_until_completed(stack, "dropped", 1)
    assert event["run_id"]

    stack.write_agent("dropped", keys % "second")
    wait_until(lambda: select_column("response_command") == ["echo second"])
    stack.write_agent("dropped", "trigger: [")
    wait_until(lambda: "dropped.md:" in (select_column("file_error")[0] or ""))
    stack.write_file("drop/b.txt", "b")
    wait_until_completed(stack, "dropped", 2)
    wait_until(lambda: "dropped.md was not loaded" in stack.log.read_text())

    path.unlink()
    wait_until(lambda: select_column("status") == ["disabled"])
    assert list_outputs() == ["first", "second"]
    wait_until(lambda: stack.list_statuses("ticker").count("completed") >= 2)
    (stack.workspace / "agents" / "ticker.md").unlink()


def test_inline_run_is_listed_as_a_dagster_run(stack):
    stack.write_agent("inline", "command: echo done")
    run_id = stack.run_json("run", "inline")["run_id"]
    assert get_run_status(stack, run_id) == "SUCCESS"
    assert "done" in get_run_messages(stack, run_id)
