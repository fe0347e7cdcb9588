"""`bot0 deploy`, `edit` and `dry-run`."""

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.deploy_arguments import build_deploy_arguments
from tests.support.deployment import NEVER
from tests.support.in_process import (
    build_script,
    deploy_script,
    enqueue_events,
    poll_trigger,
    process_events,
    store_trigger,
)

pytestmark = pytest.mark.usefixtures("deployment")


def test_a_deploy_reports_its_seeding_its_next_poll_and_its_warnings(deployment):
    deployment.add_items("a", "b")
    output = deployment.run_command(
        *build_deploy_arguments(deployment, "--prompt", "Look.", "--timezone", "asia/tokyo", "--yes")
    )
    for expected in (
        "found 2 events",
        "Run again on its own state, it fires nothing.",
        'skipping 2 existing events: {"seen": 2}',
        "-01 00:00:00 JST.",
        "`bot0 test watch`",
        "No model is configured",
        "`bot0 up`",
    ):
        assert expected in output
    row = deployment.run_json("get", "watch")
    assert row["type"] == "cron_script"
    assert row["state"] == {"seen": 2}
    assert row["cron_timezone"] == "Asia/Tokyo"
    assert row["events"] == {}
    assert row["source_daemon_id"] == row["target_daemon_id"] == deployment.run_json("network")[0]["id"]
    [schedule] = deployment.run_sql("SELECT * FROM ctx0_schedules WHERE id = %s", row["schedule_id"])
    assert schedule["settings"] == {"is_trigger": True, "trigger_id": row["id"]}
    assert schedule["cron_expression"] == NEVER
    assert schedule["cron_timezone"] == "Asia/Tokyo"


def test_an_initial_state_replaces_the_seeding_poll(deployment):
    deployment.add_items("a", "b")
    result = deployment.run_json(
        *build_deploy_arguments(deployment, "--notify", "--initial-state", '{"seen": 1}', "--yes")
    )
    assert result["state"] == {"seen": 1}
    assert result["dry_run"]["events"][0]["payload"] == {"item": "b"}
    assert poll_trigger().event_count == 1


def test_the_dry_run_warns_of_a_script_that_fires_on_its_own_state(deployment):
    script = build_script({"fired": True, "events": [{"payload": 1}], "newState": {}})
    output = deployment.run_command(*build_deploy_arguments(deployment, "--notify", "-y", script=script))
    assert "would fire again on its own state" in output


def test_a_script_that_fails_its_dry_run_is_not_deployed(deployment):
    error = deployment.get_error(
        *build_deploy_arguments(deployment, "--notify", "--yes", script="import missing")
    )
    assert error.startswith(
        "Error: watch.py failed (script_bug): ModuleNotFoundError: No module named 'missing' ("
    )
    assert triggers.list_triggers(OPERATOR) == []


def test_a_dry_run_changes_nothing(deployment):
    deploy_script()
    deployment.add_items("a")
    row_before = deployment.get_trigger("watch")
    report = deployment.run_json("dry-run", "watch")
    assert report["fired"] is True
    assert report["newState"] == {"seen": 1}
    assert report["fires_again"] is False
    assert deployment.get_trigger("watch") == row_before
    assert deployment.list_events("watch") == []


def test_a_cron_alone_deploys_a_schedule(deployment):
    arguments = ["deploy", "report", "--cron", NEVER, "--prompt", "Report.", "--history", "low"]
    assert "--yes" in deployment.get_error(*arguments)
    output = deployment.run_command(*arguments, "--yes")
    assert "Its source: schedule." in output
    assert "Next run: " in output
    deployment.run_command("edit", "report", "--cron", "@hourly", "--missed", "SKIP")
    row = deployment.run_json("get", "report")
    assert row["type"] == "schedule"
    assert row["cron_expression"] == "@hourly"
    assert row["missed"] == "skip"
    assert row["history"] == "low"


def test_a_watch_is_deployed_and_edited_with_flags(deployment):
    options = ["--watch-include", "*.pdf", "--watch-event", "created", "--debounce", "2s", "--no-recursive"]
    deployment.run_command("deploy", "scans", "--watch", "source", *options, "--command", "cat", "--yes")
    result = deployment.run_json("edit", "scans", "--watch-include", "", "--max-wait", "1m")
    assert result["changed"] == ["watch_include", "max_wait_seconds"]
    assert "schedule, not for watch" in deployment.get_error("edit", "scans", "--cron", NEVER)
    assert triggers.find_trigger(OPERATOR, "scans").source.to_fields() == {
        "type": "watch",
        "watch_paths": [str(deployment.source)],
        "watch_events": ["created"],
        "watch_include": [],
        "watch_exclude": [],
        "watch_recursive": False,
        "debounce_seconds": 2,
        "max_wait_seconds": 60,
    }


def test_type_selects_a_source_that_has_no_flag(deployment):
    assert deployment.run_json("deploy", "task", "--type", "manual", "--notify", "--yes")["type"] == "manual"
    error = deployment.get_error("deploy", "task", "--type", "manual", "--cron", NEVER, "--notify")
    assert "the other options select schedule" in error


def test_editing_the_prompt_keeps_the_state_and_the_other_fields(deployment):
    deployment.add_items("old")
    before = deploy_script(response_prompt="One.", inputs={"other": "x"}, concurrency=3)
    deployment.add_items("X")
    assert deployment.run_json("edit", "watch", "--prompt", "Two.")["changed"] == ["response_prompt"]
    assert triggers.find_trigger(OPERATOR, "watch").to_fields() == before.to_fields() | {
        "response_prompt": "Two."
    }
    poll_trigger()
    assert [event["payload"] for event in deployment.list_events("watch")] == [{"item": "X"}]


def test_a_poll_does_not_depend_on_the_callers_directory(deployment):
    deploy_script()
    deployment.add_items("a")
    stdout, stderr = deployment.start_command("poll", "watch", cwd=deployment.source).communicate()
    assert stdout == "Fired 1 event.\n"
    assert stderr == ""


def test_a_new_cron_updates_the_linked_schedule(deployment):
    before = deploy_script()
    deployment.run_command("edit", "watch", "--cron", "* * * * *")
    [schedule] = deployment.run_sql("SELECT * FROM ctx0_schedules WHERE id = %s", before.schedule_id)
    assert schedule["cron_expression"] == "* * * * *"
    assert schedule["next_run_at"] < before.next_run_at


def test_a_secret_is_stored_by_name_only(deployment):
    deployment.write_env(GH="a-secret-value")
    output = deployment.run_command(
        *build_deploy_arguments(deployment, "--notify", "--secret", "token=GH", "--yes")
    )
    output += deployment.run_command("get", "watch") + deployment.run_command("get", "watch", "--json")
    assert "TRIGGER_TOKEN=GH" in output
    assert "a-secret-value" not in output + str(deployment.get_trigger("watch"))


def test_delete_counts_the_cancelled_events_and_keeps_only_the_spend(deployment, model):
    deployment.write_env(**model.settings)
    trigger = deploy_script(response_prompt="Look.")
    enqueue_events(trigger, "private")
    process_events()
    enqueue_events(trigger, 1, 2)
    assert "cancel 2 unfinished events" in deployment.get_error("delete", "watch")
    output = deployment.run_command("delete", "watch", "--yes")
    assert output == "Deleted watch, and cancelled 2 unfinished events.\n"
    assert deployment.run_sql("SELECT 1 FROM ctx0_schedules WHERE id = %s", trigger.schedule_id) == []
    [attempt] = deployment.run_json("logs")
    assert attempt["trigger_name"] == "watch"
    assert attempt["input_tokens"] == 1000
    assert attempt["transcript"] == []


def test_escape_sequences_in_outside_content_are_printed_as_text(deployment):
    enqueue_events(store_trigger(response_command=r"printf '\033[2J[bold]x'"), "\x1b[2J[bold]x")
    process_events()
    for command in ("events", "logs"):
        assert "\ufffd[2J[bold]x" in deployment.run_command(command, "watch")
