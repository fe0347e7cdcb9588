import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from bot0_dagster.agent_files import exporter
from bot0_dagster.db import daemons
from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.errors import Bot0Error, ForbiddenError
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import deploy_definition, file_triggers, trigger_export, triggers, users
from bot0_dagster.services.file_reloader import FileReloader
from bot0_dagster.sources import registry
from tests.support import strategies
from tests.support.deployment import COUNTER, GATED
from tests.support.in_process import (
    deploy_pushed,
    deploy_script,
    enqueue_events,
    load_agent_file,
    poll_trigger,
    process_events,
    store_trigger,
)
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until

WEBHOOK = {"type": "webhook", "webhook_scheme": "token"}


def export_trigger(name="watch"):
    [result] = trigger_export.export_triggers(OPERATOR, [name])
    return result


def list_agents_directory(deployment):
    return sorted(path.name for path in deployment.workspace.glob("agents/*"))


def get_row_without_file(deployment):
    columns = deployment.get_trigger("watch")
    return {name: value for name, value in columns.items() if name not in ("agent_file", "hook_id")}


def resolve_fields(fields):
    """Return the definition that a deploy of `fields` would store, or None if it would be rejected."""
    try:
        return deploy_definition.resolve_definition(
            fields | {"target_daemon_id": daemons.get_local_daemon().id}
        )
    except Bot0Error:
        return None


@pytest.mark.parametrize("kind", registry.list_kinds())
@settings(max_examples=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_trigger_survives_export_and_load_unchanged(deployment, kind, data):
    deployment.run_sql("DELETE FROM ctx0_triggers")
    shutil.rmtree(deployment.workspace / "agents", ignore_errors=True)
    fields = data.draw(strategies.generate_fields(kind, deployment.workspace, resolve_fields))
    trigger_rows.insert_trigger(OPERATOR, resolve_fields(fields))
    expected_row, expected = get_row_without_file(deployment), triggers.find_trigger(OPERATOR, "watch")
    assert export_trigger().error is None
    loaded = load_agent_file(deployment.workspace / "agents" / "watch.md")
    assert loaded.list_changed_fields(expected) == ["agent_file"]
    assert get_row_without_file(deployment) == expected_row


def test_an_exported_script_continues_from_its_state(deployment):
    deployment.add_items("old")
    deploy_script()
    deployment.add_items("first")
    poll_trigger()
    deployment.add_items("second")
    export_trigger()
    FileReloader().reload_files()
    poll_trigger()
    assert [event["payload"]["item"] for event in deployment.list_events("watch")] == ["first", "second"]
    assert (deployment.workspace / "agents" / "watch.py").read_text() == COUNTER


def test_a_poll_in_progress_commits_after_an_export(deployment):
    store_trigger(script=GATED)
    deployment.add_items("a")
    with ThreadPoolExecutor() as executor:
        poll = executor.submit(poll_trigger)
        wait_until((deployment.source / "started").exists)
        export_trigger()
        (deployment.source / "go").touch()
    assert poll.result().event_count == 1


def test_a_webhook_keeps_its_url_and_its_unwritten_secret(deployment, gateway):
    hook = deploy_pushed(**WEBHOOK)
    export_trigger()
    trigger = load_agent_file(path := deployment.workspace / "agents" / "watch.md")
    response = requests.post(hook.url, json={}, headers={"Authorization": f"Bearer {hook.secret}"})
    assert response.json() == {"status": "stored"}
    assert trigger.source.get_url(trigger) == hook.url
    assert hook.secret not in path.read_text()


def test_an_exported_webhook_has_the_same_url_in_a_new_database(deployment):
    hook = deploy_pushed(**WEBHOOK)
    export_trigger()
    deployment.run_sql("DELETE FROM ctx0_triggers")
    clone = load_agent_file(deployment.workspace / "agents" / "watch.md")
    assert clone.source.get_url(clone) == hook.url


def test_the_model_gets_the_same_messages_and_paths_after_an_export(deployment, model):
    deployment.write_env(**model.settings, SHOP_NAME="expanded")
    model.script = [
        create_tool_call("file_write", path=str(deployment.workspace / "output" / "a"), content="")
    ]
    prompt = "\n\n${SHOP_NAME} !`touch ran` $ARGUMENTS\n---\nEnd."
    trigger = triggers.find_trigger(OPERATOR, deploy_pushed(type="manual", response_prompt=prompt).name)

    def get_messages():
        enqueue_events(trigger, "an event")
        process_events()
        return re.sub(r"outside-content-\w+|\d\d:\d\d|call_\w+", "", str(model.requests[-1].body["messages"]))

    expected = get_messages()
    export_trigger()
    FileReloader().reload_files()
    assert get_messages() == expected
    assert "outside the allowed paths" in expected
    assert not (deployment.workspace / "ran").exists()


def test_a_paused_trigger_stays_paused(deployment):
    triggers.pause_trigger(store_trigger().id)
    export_trigger()
    FileReloader().reload_files()
    assert deployment.get_trigger("watch")["status"] == "paused"


def test_the_reloader_completes_an_export_that_was_interrupted(deployment):
    trigger = store_trigger()
    for path, text in exporter.render_files(trigger.to_fields(), deployment.workspace).items():
        file_triggers.create_file(path, text)
    FileReloader().reload_files()
    assert trigger_rows.get_trigger(trigger.id).file.path == str(path)


@pytest.mark.parametrize("file_name", ["watch.md", "Watch.MD", "watch.py", "WATCH.py"])
def test_no_file_is_overwritten(deployment, file_name):
    store_trigger()
    path = deployment.write_file(f"agents/{file_name}", "mine")
    assert f"{path} exists already" in export_trigger().error
    assert path.read_text() == "mine"
    assert list_agents_directory(deployment) == [file_name]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": {"key": "s3cret-value"}}, "its inputs holds the value of SHOP_KEY"),
        ({"script": "print('s3cret-value')"}, "its detection_script holds the value of SHOP_KEY"),
        ({"response_command": "psql postgres://me:hunter2@db.test"}, "holds a URL with a password"),
        ({"response_command": "curl -H 'Authorization: Bearer sk-live-1234' a.test"}, "Authorization header"),
    ],
)
def test_a_trigger_that_holds_a_secret_is_not_exported(deployment, options, cause):
    deployment.write_env(SHOP_KEY="s3cret-value")
    store_trigger(**options)
    assert cause in export_trigger().error
    assert list_agents_directory(deployment) == []


def test_a_reference_to_a_secret_is_exported(deployment):
    deployment.write_env(SHOP_KEY="s3cret-value")
    store_trigger(secret_inputs={"key": "SHOP_KEY"}, response_command="psql postgres://me:$SHOP_KEY@db.test")
    assert export_trigger().error is None


def test_an_export_that_would_change_the_trigger_leaves_no_file(deployment):
    store_trigger(paths=[str(deployment.workspace / "link")])
    (deployment.workspace / "link").symlink_to(deployment.source)
    assert "would not have the same paths" in export_trigger().error
    assert list_agents_directory(deployment) == []
    assert deployment.get_trigger("watch")["agent_file"] is None


def test_by_default_each_trigger_without_a_file_is_exported(deployment):
    for name in ("blocked", "readme", "second"):
        store_trigger(name)
    load_agent_file(deployment.write_agent("from-file"))
    deployment.write_file("agents/blocked.py", "mine")
    results = trigger_export.export_triggers(OPERATOR)
    assert {result.name: bool(result.written) for result in results} == {
        "blocked": False,
        "readme": True,
        "second": True,
    }
    assert [result.name for result in file_triggers.validate_files()] == ["from-file", "readme", "second"]


def test_a_second_export_writes_nothing(deployment):
    store_trigger()
    path = export_trigger().file
    assert export_trigger() == trigger_export.ExportResult(name="watch", file=path)


def test_a_deleted_export_is_written_again_as_disabled(deployment):
    deploy_pushed(**WEBHOOK)
    export_trigger()
    (path := deployment.workspace / "agents" / "watch.md").unlink()
    FileReloader().reload_files()
    assert "was disabled" in export_trigger().warnings[0]
    assert "enabled: false" in path.read_text()


def test_a_deleted_agentmd_file_is_not_recreated(deployment):
    load_agent_file(path := deployment.write_agent("watch"))
    path.unlink()
    assert "Restore that file" in export_trigger().error


def test_a_trigger_on_another_daemon_stays_there(deployment):
    [daemon] = deployment.run_sql(
        """INSERT INTO ctx0_daemons (user_id, device_id, name, workspace)
           SELECT user_id, 'export-test', 'other', '/srv/other' FROM ctx0_daemons LIMIT 1 RETURNING id"""
    )
    try:
        deploy_pushed(**WEBHOOK, daemon="other")
        export_trigger()
        trigger = load_agent_file(deployment.workspace / "agents" / "watch.md")
        assert trigger.target_daemon_id == daemon["id"]
        assert trigger.cwd == "/srv/other"
    finally:
        deployment.run_sql("DELETE FROM ctx0_triggers")
        deployment.run_sql("DELETE FROM ctx0_daemons WHERE id = %s", daemon["id"])


def test_only_the_operator_may_export(deployment):
    guest = Principal(users.save_user(OPERATOR, "guest").id)
    store_trigger(principal=guest)
    with pytest.raises(ForbiddenError):
        trigger_export.export_triggers(guest)


@pytest.mark.parametrize("is_disabled_first", [False, True])
def test_renaming_an_exported_webhooks_file_renames_its_row(deployment, is_disabled_first):
    hook = deploy_pushed(**WEBHOOK)
    export_trigger()
    secret = deployment.get_trigger("watch")["webhook_secret"]
    path = (deployment.workspace / "agents" / "watch.md").rename(deployment.workspace / "away")
    if is_disabled_first:
        FileReloader().reload_files()
    enqueue_events(hook, "stored")
    path.rename(deployment.workspace / "agents" / "renamed.md")
    FileReloader().reload_files()
    process_events()
    assert deployment.get_trigger("renamed")["id"] == hook.id
    assert deployment.get_trigger("renamed")["webhook_secret"] == secret
    assert deployment.list_statuses("renamed") == ["completed"]


def test_an_export_does_not_affect_a_guests_trigger_of_the_same_name(deployment):
    guest = Principal(users.save_user(OPERATOR, "guest").id)
    store_trigger(principal=guest)
    store_trigger()
    export_trigger()
    assert file_triggers.load_agent(guest, "watch") == []
    assert triggers.find_trigger(guest, "watch").file is None
