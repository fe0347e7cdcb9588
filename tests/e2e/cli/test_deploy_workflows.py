"""Sequences of commands on a deployed trigger, some of them at a terminal."""

import os
import pty

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.deploy_arguments import build_deploy_arguments
from tests.support.deployment import COUNTER
from tests.support.in_process import (
    deploy_script,
    poll_trigger,
    store_trigger,
)

pytestmark = pytest.mark.usefixtures("deployment")


def run_in_terminal(deployment, arguments, keystrokes):
    """Return the exit code and the output of a command whose stdin is a terminal."""
    controller, terminal = pty.openpty()
    os.write(controller, keystrokes.encode())
    process = deployment.start_command(*arguments, stdin=terminal)
    stdout, stderr = process.communicate(timeout=60)
    os.close(controller)
    os.close(terminal)
    return process.returncode, stdout + stderr


def test_a_deploy_needs_confirmation(deployment):
    arguments = build_deploy_arguments(deployment, "--command", "cat")
    assert "--yes" in deployment.get_error(*arguments)
    exit_code, output = run_in_terminal(deployment, arguments, "n\n")
    assert exit_code == 1
    assert "Dry run" in output
    assert triggers.list_triggers(OPERATOR) == []
    assert run_in_terminal(deployment, arguments, "y\n")[0] == 0
    assert [row["name"] for row in deployment.run_json("list")] == ["watch"]


def test_each_invalid_argument_gives_one_line(deployment):
    (deployment.workspace / "wide.py").write_text(COUNTER, encoding="utf-16")
    start = ["deploy", "watch", "--notify"]
    assert "needs a source" in deployment.get_error(*start)
    assert "No such file" in deployment.get_error(*start, "--script", "absent.py")
    assert "Save it as UTF-8" in deployment.get_error(*start, "--script", "wide.py")
    assert "--initial-state is not valid JSON" in deployment.get_error(
        *build_deploy_arguments(deployment, "--initial-state", "{a}")
    )
    assert "No such option: --promt" in deployment.get_error(*start, "--promt", "x")
    store_trigger()
    assert "Did you mean watch?" in deployment.get_error("pause", "wacth")


def test_a_change_of_source_asks_whether_to_reseed(deployment):
    deployment.add_items("old")
    deploy_script(inputs={"other": "x"})
    deployment.add_items("p", "q", "r", file="second")
    edit = ["edit", "watch", "--input", "file=second"]
    assert "--reseed" in deployment.get_error(*edit, "--yes")
    assert triggers.find_trigger(OPERATOR, "watch").source.inputs == {"TRIGGER_OTHER": "x"}

    exit_code, output = run_in_terminal(deployment, edit, "y\ny\n")
    assert exit_code == 0
    assert "Reseed" in output
    assert deployment.get_trigger("watch")["state"] == {"seen": 3}

    output = deployment.run_command("edit", "watch", "--unset-input", "file", "--keep-state", "--yes")
    assert 'It keeps its state: {"seen": 3}' in output
    assert triggers.find_trigger(OPERATOR, "watch").source.inputs == {"TRIGGER_OTHER": "x"}


def test_deploying_again_keeps_the_state(deployment):
    arguments = build_deploy_arguments(deployment, "--notify", "--initial-state", "{}", "--yes")
    deployment.run_command(*arguments)
    deployment.add_items("a")
    poll_trigger()
    deployment.add_items("b")
    assert deployment.run_json(*arguments)["state"] == {"seen": 1}
    deployment.write_file("watch.py", f"{COUNTER}# A comment.")
    assert "--reseed" in deployment.get_error(*arguments)
    assert deployment.run_json(*arguments, "--keep-state")["state"] == {"seen": 1}
    assert poll_trigger().event_count == 1


def test_pause_resume_poll_and_reset(deployment):
    deployment.add_items("a")
    deploy_script()
    assert deployment.run_json("pause", "watch")["status"] == "paused"
    assert "`bot0 resume watch`" in deployment.get_error("poll", "watch")
    assert deployment.run_json("resume", "WATCH")["status"] == "active"
    assert "--yes" in deployment.get_error("reset-state", "watch")
    assert deployment.run_json("reset-state", "watch", "--yes")["state"] == {}
    assert deployment.run_json("poll", "watch")["fired"]
    [event] = deployment.run_json("events", "watch")
    assert event["type"] == "item"
    assert event["status"] == "pending"
    (deployment.source / "items").unlink()
    assert "failed (script_bug): FileNotFoundError" in deployment.get_error("poll", "watch")
    assert "FileNotFoundError" in deployment.run_command("list")
    polls = deployment.run_json("logs", "watch", "--polls")
    assert [poll["outcome"] for poll in polls] == ["seeded", "fired", "failed"]
