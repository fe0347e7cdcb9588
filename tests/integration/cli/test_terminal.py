"""Untrusted text in the output of the commands can neither start a line nor send a control sequence."""

import os
import pty
from contextlib import suppress

import pytest

from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.models import improvement_note
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import trigger_tool
from tests.support.deployment import NEVER
from tests.support.in_process import poll_trigger, process_events, store_trigger
from tests.support.servers import create_tool_call
from tests.support.terminal_text import HOSTILE, HOSTILE_SCRIPT, assert_is_escaped


def run_in_terminal(deployment, *arguments):
    """Return what a command writes to a terminal. On a pipe, Typer would strip some sequences itself."""
    reader, writer = pty.openpty()
    chunks = []
    with deployment.start_command(
        *arguments, stdout=writer, stderr=writer, env=deployment.env | {"TERM": "dumb"}
    ):
        os.close(writer)
        with suppress(OSError):
            while chunk := os.read(reader, 65536):
                chunks.append(chunk)
    os.close(reader)
    return b"".join(chunks).decode().replace("\r\n", "\n")


@pytest.fixture
def hostile_trigger(deployment, model):
    """A trigger with untrusted text in its event, poll log, note, output and approval requests."""
    deployment.write_env(**model.settings)
    model.text, model.script = HOSTILE, [create_tool_call(HOSTILE, path=HOSTILE)]
    trigger = store_trigger(script=HOSTILE_SCRIPT, response_prompt=HOSTILE, description=HOSTILE)
    poll_trigger()
    process_events()
    model.script = [create_tool_call("ask_user", question=HOSTILE)]
    poll_trigger()
    process_events()
    note = improvement_note.create_note(
        "agent", "response", HOSTILE, HOSTILE, HOSTILE, trigger.target_daemon_id
    )
    trigger_rows.update_trigger(trigger.id, improvement_notes=[note], last_error=HOSTILE)
    trigger_tool.call_tool(OPERATOR, {"action": "notes", "dismiss": note.id})
    trigger_tool.call_tool(OPERATOR, {"action": "edit", "trigger": "watch", "response_command": HOSTILE})


@pytest.mark.parametrize(
    "command",
    [
        "logs",
        "logs watch --polls",
        "events watch",
        "approvals",
        "notes",
        "get watch",
        "list",
        "dry-run watch",
        "poll watch",
    ],
)
def test_untrusted_text_is_escaped_in_the_output_of_a_command(deployment, hostile_trigger, command):
    assert_is_escaped(run_in_terminal(deployment, *command.split()))


def test_untrusted_text_is_escaped_in_the_error_of_a_failed_deploy(deployment):
    script = deployment.write_file("a.py", f"import sys; sys.exit({HOSTILE!r})")
    assert_is_escaped(
        run_in_terminal(deployment, "deploy", "a", "--script", script, "--cron", NEVER, "--notify")
    )


def test_an_output_cannot_imitate_a_tool_call(deployment, agent, model):
    model.text = "> file_delete {}"
    agent()
    assert deployment.run_command("logs").splitlines()[1:] == ["    | > file_delete {}"]
