import os
from datetime import timedelta

import pytest
import requests

from bot0_dagster.agent_files.file_parser import parse_agent_file
from bot0_dagster.db import memory, polls
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import deploy, diagnostics, file_triggers, triggers, users
from bot0_dagster.sources.schedule import dispatcher
from tests.support.agent_files import FULL_FRONTMATTER
from tests.support.in_process import deploy_pushed, load_agent_file

WEBHOOK = "trigger: {type: webhook, scheme: token, secret_env: HOOK_SECRET}"


def get_hook_url(trigger):
    return trigger.source.get_url(trigger)


def test_every_key_reaches_the_row(deployment):
    trigger = load_agent_file(deployment.write_agent("Clerk", FULL_FRONTMATTER))
    inbox = os.path.realpath(os.path.expanduser("~/inbox"))  # noqa: PTH111
    expected = {
        "name": "clerk",
        "type": "watch",
        "description": "Sorts --- and files",
        "watch_paths": [inbox],
        "debounce_seconds": 0.25,
        "watch_include": ["*.pdf"],
        "watch_exclude": [".DS_Store"],
        "paths": [str(deployment.workspace / "books"), inbox],
        "max_session_seconds": 45,
        "max_tool_calls": 10_000,
        "approval_seconds": 7200,
        "response_model": "local:big",
        "auto_approve": ["*"],
        "history": "medium",
        "confirm_tools": ["file_write"],
    }
    assert {name: trigger.to_fields()[name] for name in expected} == expected
    assert trigger.file.base_url == "http://127.0.0.1:9/v1"
    assert trigger.file.api_key_env == "ACME_AI_API_KEY"
    assert trigger.file.title == "The Clerk"


def test_an_unchanged_file_changes_no_field(deployment):
    load_agent_file(path := deployment.write_agent("Clerk", FULL_FRONTMATTER))
    fields = parse_agent_file(path, deployment.workspace).fields
    assert deploy.propose_deploy(OPERATOR, fields).changed_fields == []


@pytest.mark.parametrize("kind", sorted(path.stem for path in file_triggers.STARTERS_DIRECTORY.iterdir()))
def test_each_starter_is_valid_and_none_is_overwritten(deployment, kind):
    file_triggers.create_starter_file("mine", kind)
    [result] = file_triggers.validate_files()
    assert result.error is None
    assert result.warnings == []
    with pytest.raises(Bot0Error, match="exists already"):
        file_triggers.create_starter_file("mine", kind)


def test_a_missing_watch_path_is_reported(deployment):
    trigger = load_agent_file(deployment.write_agent("typo", "trigger: {type: watch, paths: invoises}"))
    path = deployment.workspace / "invoises"
    assert file_triggers.validate_files()[0].warnings == [f"typo.md watches {path}, which does not exist."]
    assert diagnostics.diagnose_trigger(trigger)[0].detail.startswith(f"{path} does not exist.")


def test_agentmds_memory_is_imported(deployment):
    deployment.write_file("agents/keeper.memory.md", "# People\n\nAda\n\n# Places\nRome\n")
    trigger = load_agent_file(deployment.write_agent("keeper"))
    assert memory.read_section(trigger.id, "People") == "Ada"
    assert memory.read_section(trigger.id, "Places") == "Rome"


def test_a_webhook_has_the_same_url_in_a_new_database(deployment):
    original = load_agent_file(path := deployment.write_agent("hook", WEBHOOK))
    deployment.run_sql("DELETE FROM ctx0_triggers")
    clone = load_agent_file(path)
    assert clone.id != original.id
    assert get_hook_url(clone) == get_hook_url(original)


def test_a_webhook_receives_at_its_hook_id_and_at_its_row_id(deployment, gateway):
    deployment.write_env(HOOK_SECRET="a-hook-secret")
    trigger = load_agent_file(deployment.write_agent("hook", WEBHOOK))
    for hook_id in (trigger.hook_id, trigger.id):
        requests.post(
            f"{gateway}/hooks/{hook_id}", json={}, headers={"Authorization": "Bearer a-hook-secret"}
        )
    assert deployment.list_statuses("hook") == ["pending", "pending"]


def test_two_users_who_load_one_file_get_different_urls(deployment):
    trigger = load_agent_file(path := deployment.write_agent("hook", WEBHOOK))
    guest = Principal(users.save_user(OPERATOR, "guest").id)
    file_triggers.load_file(guest, path)
    assert get_hook_url(triggers.find_trigger(guest, "hook")) != get_hook_url(trigger)


def test_a_file_cannot_take_the_url_of_another_trigger(deployment):
    other = deploy_pushed("other", type="webhook", webhook_scheme="token")
    path = deployment.write_agent(
        "hook", f"trigger:\n  type: webhook\n  scheme: token\n  hook_id: {other.id}"
    )
    with pytest.raises(Bot0Error, match=r"hook\.md:5: trigger\.hook_id is in the URL of the trigger other"):
        load_agent_file(path)


def test_an_interval_keeps_its_due_time_through_reloads_and_edits(deployment):
    frontmatter = "trigger: {type: schedule, every: 1d}"
    due_at = load_agent_file(deployment.write_agent("daily", frontmatter)).due_at
    assert load_agent_file(deployment.write_agent("daily", frontmatter, "Reworded.")).due_at == due_at
    missed_at = deployment.make_due("daily", -3600)
    dispatcher.fire_due_schedules()
    assert triggers.find_trigger(OPERATOR, "daily").due_at == missed_at + timedelta(1)
    assert [event["payload"]["schedule"] for event in deployment.list_events("daily")] == ["every 1d"]


@pytest.mark.parametrize(
    ("missed", "event_count", "gap_count"), [("latest", 1, 1), ("skip", 0, 1), ("all", 4, 0)]
)
def test_missed_slots_follow_the_policy(deployment, missed, event_count, gap_count):
    frontmatter = f"trigger: {{type: schedule, every: 1h, missed: {missed}}}"
    trigger = load_agent_file(deployment.write_agent("hourly", frontmatter))
    deployment.make_due("hourly", -3.5 * 3600)
    while dispatcher.fire_due_schedules() == 0:
        pass
    assert len(deployment.list_events("hourly")) == event_count
    assert sum(poll.outcome == "missed" for poll in polls.list_recent_polls(trigger.id, 10)) == gap_count


def test_a_slot_is_recorded_as_skipped_while_the_previous_event_is_pending(deployment):
    trigger = load_agent_file(deployment.write_agent("often", "trigger: {type: schedule, cron: '@daily'}"))
    for _ in range(2):
        deployment.make_due("often")
        dispatcher.fire_due_schedules()
    assert deployment.list_statuses("often") == ["pending"]
    assert polls.list_recent_polls(trigger.id, 1)[0].summary == "Skipped: the last run is still pending."
