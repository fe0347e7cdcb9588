"""A polled kind that a separately installed package adds through the entry-point group `bot0.sources`."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.deployment import CHECKOUT, NEVER
from tests.support.waiting import wait_until

DEPLOY_OPTIONS = ["--cron", NEVER, "--command", "cat", "--yes"]


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site-packages")
    package = CHECKOUT / "tests" / "plugins" / "bot0-log-source"
    options = ["--quiet", "--no-cache", "--python", sys.executable, "--target", directory]
    subprocess.run([find_uv_bin(), "pip", "install", *options, package], check=True)
    return directory


@pytest.fixture
def log_file(deployment, plugin_directory, monkeypatch):
    """A log with one line, in a deployment whose commands have the plugin."""
    monkeypatch.setitem(deployment.env, "PYTHONPATH", str(plugin_directory))
    return deployment.write_file("app.log", "ERROR old\n")


def append_lines(path, *lines):
    path.write_text(path.read_text() + "".join(f"{line}\n" for line in lines))


def list_lines(deployment):
    return [event["payload"]["line"] for event in deployment.list_events("errors")]


def test_a_plugin_is_deployed_by_its_flag_and_polled(deployment, log_file):
    deployment.run_command("deploy", "errors", "--log-file", "app.log", "--keyword", "error", *DEPLOY_OPTIONS)
    append_lines(log_file, "INFO started", "ERROR disk full")
    assert deployment.run_json("poll", "errors")["filtered_count"] == 1
    assert list_lines(deployment) == ["ERROR disk full"]


def test_a_plugin_is_deployed_by_an_agent_file_and_polled(deployment, log_file):
    keys = f"trigger:\n  type: logfile\n  log_file: app.log\n  max_lines: 1\n  cron: '{NEVER}'"
    deployment.write_agent("errors", f"{keys}\ncommand: cat")
    with deployment.run_up("--no-ui"):
        wait_until(lambda: deployment.run_sql("SELECT 1 FROM ctx0_triggers"), 60)
        append_lines(log_file, "first", "second")
        deployment.make_due("errors")
        wait_until(lambda: deployment.list_statuses("errors") == ["completed"], 90)
    assert list_lines(deployment) == ["first"]


def test_the_error_of_a_plugin_keeps_its_class(deployment, log_file):
    deployment.run_command("deploy", "errors", "--log-file", "app.log", *DEPLOY_OPTIONS)
    log_file.unlink()
    assert "app.log does not exist" in deployment.get_error("poll", "errors")
    assert deployment.get_trigger("errors")["error_log"][0]["error_class"] == "transient"


def test_detect_runs_a_plugin(deployment, log_file):
    result = json.loads(deployment.run_command("detect", "logfile", "app.log"))
    assert result["events"] == [{"type": "new_line", "payload": {"line": "ERROR old"}}]


def test_a_trigger_whose_plugin_is_uninstalled_is_not_polled_and_can_be_deleted(deployment, log_file):
    deployment.run_command("deploy", "errors", "--log-file", "app.log", *DEPLOY_OPTIONS)
    deployment.env["PYTHONPATH"] = ""
    assert "logfile" in deployment.get_error("poll", "errors")
    deployment.run_command("delete", "errors", "--yes")
    assert deployment.run_sql("SELECT 1 FROM ctx0_triggers") == []
