"""Triggers follow their workspace through a rename, a copy and a restore."""

import shutil

import pytest

from tests.support.deployment import NEVER, Deployment
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until

WATCH_KEYS = """
trigger: {type: watch, paths: [./in], debounce: 50ms, input: "{path}"}
paths: {books: ./books}
"""


def set_workspace(deployment, directory):
    deployment.workspace, deployment.source = directory, directory / "source"


def copy_without_times(source, destination):
    return shutil.copytree(source, destination, copy_function=shutil.copy)


def list_changes(deployment, name):
    return [(event["type"], event["payload"]["path"]) for event in deployment.list_events(name)]


@pytest.mark.parametrize("move", ["rename", "copy", "restore"])
def test_triggers_follow_the_workspace(new_deployment, tmp_path, server, model, move):
    deployment, old, new = new_deployment, new_deployment.workspace, tmp_path / "the new one é"
    model.script = [create_tool_call("file_append", path="{books}/ledger.txt", content="booked\n")]
    server.routes["/"] = 200, b"<p>before</p>", {}
    deployment.write_env(**model.settings)
    deployment.write_file("in/old.txt", "was there")
    deployment.write_file("books/ledger.txt", "")
    deployment.write_agent("invoices", WATCH_KEYS)
    deployment.run_command(
        "deploy", "page", "--page", server.url, "--cron", NEVER, "--command", "pwd > where", "--yes"
    )
    with deployment.run_up("--no-ui"):
        wait_until(lambda: deployment.run_sql("SELECT path FROM ctx0_watched_files"))

    old.rename(new) if move == "rename" else copy_without_times(old, new)
    if move == "restore":
        deployment.run_command("backup", tmp_path / "backup.zip")
        deployment = Deployment(tmp_path / "second")
        deployment.run_command("restore", tmp_path / "backup.zip")
    set_workspace(deployment, new)
    deployment.write_file("in/added.txt", "added while stopped")
    server.routes["/"] = 200, b"<p>after</p>", {}
    with deployment.run_up("--no-ui"):
        deployment.run_command("poll", "page")
        wait_until(lambda: deployment.list_statuses("page") == ["completed"], 60)
        wait_until(lambda: set(deployment.list_statuses("invoices")) == {"completed"}, 60)
        assert list_changes(deployment, "invoices") == [("created", str(new / "in/added.txt"))]
        assert (new / "books/ledger.txt").read_text() == "booked\n"
        assert (new / "where").read_text() == f"{new}\n"
        deployment.write_agent("invoices", f"{WATCH_KEYS}description: edited")
        wait_until(lambda: deployment.get_trigger("invoices")["description"] == "edited")


def test_command_follows_a_renamed_workspace_but_not_another_directory(new_deployment, tmp_path):
    deployment, other_directory = new_deployment, tmp_path / "elsewhere"
    other_directory.mkdir()
    deployment.deploy_script("watch", "--notify", "--path", "source", "--read-path", other_directory)
    deployment.add_items("a", file="watch")
    assert deployment.start_command("poll", "watch", cwd=other_directory).communicate() == (
        "Fired 1 event.\n",
        "",
    )
    set_workspace(deployment, deployment.workspace.rename(tmp_path / "renamed"))
    deployment.start_command("list", cwd=other_directory).communicate()
    deployment.add_items("b", file="watch")
    assert deployment.run_json("poll", "watch")["event_count"] == 1
    trigger = deployment.run_json("get", "watch")
    assert trigger["paths"] == [str(deployment.source)]
    assert trigger["read_only_paths"] == [str(other_directory)]


def test_directory_without_the_agent_files_does_not_replace_a_missing_workspace(new_deployment, tmp_path):
    deployment, original = new_deployment, new_deployment.workspace
    deployment.write_agent("hello", "command: pwd")
    deployment.run_command("run", "hello")
    renamed = original.rename(tmp_path / "renamed")
    set_workspace(deployment, tmp_path)
    deployment.get_error("run", "hello")
    assert deployment.run_json("get", "hello")["cwd"] == str(original)
    set_workspace(deployment, renamed)
    assert str(renamed) in deployment.run_command("run", "hello")


def test_trigger_deployed_before_the_first_start_stays_in_its_directory(new_deployment, tmp_path):
    deployment, first = new_deployment, new_deployment.workspace
    deployment.deploy_script("early", "--notify")
    set_workspace(deployment, Deployment(tmp_path / "second").workspace)
    deployment.deploy_script("late", "--notify")
    with deployment.run_up("--no-ui"):
        assert deployment.run_json("get", "early")["cwd"] == str(first)
    set_workspace(deployment, deployment.workspace.rename(tmp_path / "renamed"))
    assert deployment.run_json("poll", "late")["outcome"] == "quiet"
