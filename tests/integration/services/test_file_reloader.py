import pytest

from bot0_dagster.db import load_errors
from bot0_dagster.errors import NotFoundError
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import doctor, file_reloader, triggers
from bot0_dagster.sources.schedule import dispatcher
from tests.support.deployment import COUNTER
from tests.support.in_process import deploy_script, poll_trigger, process_events


@pytest.fixture
def reload_files(deployment, monkeypatch):
    monkeypatch.setattr(file_reloader, "_WRITE_GRACE_SECONDS", 0)
    return file_reloader.FileReloader().reload_files


def list_alerts(deployment):
    return [
        f"{row['title']}: {row['body']}" for row in deployment.run_sql("SELECT * FROM ctx0_notifications")
    ]


def test_an_invalid_file_keeps_its_last_valid_version_and_affects_no_other(deployment, reload_files):
    deployment.write_agent("one", body="First.")
    reload_files()
    deployment.write_agent("one", "trigger: {type: schedule, cron: '0 0 30 2 *'}", "Second.")
    deployment.write_agent("two")
    reload_files()
    reload_files()
    assert deployment.get_trigger("one")["response_prompt"] == "First."
    assert deployment.get_trigger("two")["status"] == "active"
    [alert] = list_alerts(deployment)
    assert "one.md:2:" in alert
    assert "0 0 30 2 *" in deployment.get_trigger("one")["file_error"]
    deployment.write_agent("one", body="Third.")
    reload_files()
    assert deployment.get_trigger("one")["response_prompt"] == "Third."
    assert deployment.get_trigger("one")["file_error"] is None


def test_the_error_of_a_file_that_is_still_being_written_is_not_reported(deployment, monkeypatch):
    monkeypatch.setattr(file_reloader, "_WRITE_GRACE_SECONDS", 60)
    deployment.write_file("agents/partial.md", "---\ntrigger:")
    file_reloader.FileReloader().reload_files()
    assert list_alerts(deployment) == []


def test_a_file_that_never_loaded_is_reported_with_the_cause(deployment, server, reload_files):
    server.routes["/gone"] = 404, {}, {}
    deployment.write_agent("broken", f"trigger: {{type: page, url: '{server.url}/gone', every: 1h}}")
    reload_files()
    deployment.run_sql("DELETE FROM ctx0_notifications")
    with pytest.raises(NotFoundError, match=r"broken\.md is not loaded yet\..*404"):
        triggers.find_trigger(OPERATOR, "broken")
    assert any("broken.md is not loaded" in check.detail for check in doctor.run_checks(OPERATOR))


@pytest.mark.parametrize("is_removed", [True, False])
def test_a_load_error_is_deleted_once_its_file_loads_or_is_removed(deployment, reload_files, is_removed):
    path = deployment.write_agent("broken", "budget: lots")
    reload_files()
    assert "Bad budget" in load_errors.get_load_error(path)
    path.unlink() if is_removed else deployment.write_agent("broken")
    reload_files()
    assert load_errors.get_load_error(path) is None


def test_no_edit_of_the_file_ends_a_pause(deployment, reload_files):
    deployment.write_agent("mine", "trigger: {type: schedule, every: 1h}")
    reload_files()
    triggers.pause_trigger(deployment.get_trigger("mine")["id"])
    for frontmatter in ("enabled: false", "enabled: true"):
        deployment.write_agent("mine", frontmatter)
        reload_files()
    assert deployment.get_trigger("mine")["status"] == "paused"
    assert deployment.get_trigger("mine")["type"] == "manual"


def test_a_removed_file_disables_its_trigger_until_it_is_restored(deployment, reload_files):
    path = deployment.write_agent("mine", "trigger: {type: schedule, every: 1h}\ncommand: cat")
    reload_files()
    deployment.make_due("mine")
    dispatcher.fire_due_schedules()
    process_events()
    path.rename(path.with_suffix(".away"))
    reload_files()
    deployment.make_due("mine")
    dispatcher.fire_due_schedules()
    assert deployment.get_trigger("mine")["status"] == "disabled"
    assert deployment.list_statuses("mine") == ["completed"]
    path.with_suffix(".away").rename(path)
    reload_files()
    assert deployment.get_trigger("mine")["status"] == "active"


@pytest.mark.parametrize("dialect", ["agentmd", "bot0"])
def test_a_file_cannot_replace_a_different_deployed_trigger(deployment, reload_files, dialect):
    deploy_script("taken")
    deployment.write_agent("taken", f"dialect: {dialect}")
    reload_files()
    assert deployment.get_trigger("taken")["type"] == "cron_script"
    assert "rename the file" in list_alerts(deployment)[0]


def test_an_edit_to_a_files_script_is_loaded_and_keeps_the_state(deployment, reload_files):
    deployment.add_items("old")
    deployment.write_file("count.py", COUNTER)
    deployment.write_agent("counted", "trigger: {type: script, script: count.py, every: 5m}\ncommand: cat")
    reload_files()
    deployment.add_items("new")
    deployment.write_file("count.py", COUNTER.replace('"type": "item"', '"type": "line"'))
    reload_files()
    poll_trigger("counted")
    [event] = deployment.list_events("counted")
    assert event["type"] == "line"
    assert event["payload"] == {"item": "new"}
