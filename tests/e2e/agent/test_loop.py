import os
import pty
import re

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import users
from tests.support.in_process import store_trigger
from tests.support.servers import create_tool_call


def test_run_streams_its_output_without_a_daemon_and_is_logged(deployment, model):
    deployment.write_env(**model.settings)
    deployment.write_agent(
        "Greeter", "settings: {temperature: 0.3, max_tokens: 77}", "Greet $0. !`echo x >> count`"
    )
    assert deployment.run_command("run", "Greeter", "Ada", "--loudly") == f"{model.text}\n"
    [request] = model.requests
    assert request.body["stream"]
    assert request.body["temperature"] == 0.3
    assert request.body["max_completion_tokens"] == 77
    assert "Greet Ada." in model.instructions
    assert model.prompts == ["Carry out your task. (Ada --loudly)"]
    assert (deployment.workspace / "count").read_text() == "x\n"
    [attempt] = deployment.run_json("logs", "greeter")
    assert attempt["output"] == model.text
    assert attempt["run_id"]
    model.refusal = lambda _: "No such model."
    assert "No such model" in deployment.get_error("run", "greeter")


def test_run_prompts_for_decisions_in_the_terminal(deployment, model):
    deployment.write_env(**model.settings)
    deployment.write_agent("careful", "confirm: file_write")
    model.script = [create_tool_call("file_write", path=name, content="x") for name in "ab"] + [
        create_tool_call("ask_user", question="Who?")
    ]
    controller, terminal = pty.openpty()
    process = deployment.start_command("run", "careful", stdin=terminal)
    os.write(controller, b"y\nn\nAda\n")
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert '"path": "a"' in stderr
    assert [(deployment.workspace / name).exists() for name in "ab"] == [True, False]
    assert model.results[1:] == ["ERROR: The owner said no.", "The owner answered: Ada"]


def test_chat_acts_as_the_user_who_started_it(deployment, model):
    deployment.write_env(**model.settings)
    users.save_user(OPERATOR, "guest")
    store_trigger("private")
    model.script = [
        create_tool_call("trigger", action="list"),
        create_tool_call("trigger", action="delete", trigger="private"),
    ]
    deployment.run_command("--user", "guest", "chat", "Clean up")
    assert model.results[0] == "[]"
    assert "No trigger is named 'private'" in model.results[1]


@pytest.mark.parametrize(
    ("variables", "end_marker"),
    [
        (("BOT0_MODEL_API_KEY", "BOT0_MODEL_BASE_URL"), "finish_reason"),
        (("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"), "message_delta"),
    ],
    ids=["local", "anthropic"],
)
def test_a_stream_that_ends_early_fails_the_event(deployment, model, variables, end_marker):
    name = "anthropic:claude-sonnet-5-6" if "ANTHROPIC_API_KEY" in variables else "local:stub"
    deployment.write_env(BOT0_MODEL=name, **dict(zip(variables, ["key", model.url], strict=True)))
    model.intercept = lambda request: (
        200,
        model.answer(request).split(end_marker)[0].rpartition("\n\n")[0] + "\n\n",
        {},
    )
    deployment.write_agent("watch")
    assert re.search("cut off|ended without", deployment.get_error("run", "watch"))
    assert deployment.list_statuses("watch") == ["failed"]
