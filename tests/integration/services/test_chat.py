import json

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals
from bot0_dagster.services.chat import Chat, build_note_prompt
from tests.support.deployment import COUNTER
from tests.support.servers import create_tool_call
from tests.support.trigger_tool import DELETE, INITIAL_SNAPSHOT, store_used_trigger, take_snapshot


@pytest.fixture(autouse=True)
def prepare_workspace(deployment, model):
    deployment.write_env(**model.settings)
    deployment.write_file("count.py", COUNTER)


def send_message(message, decide=None):
    Chat(OPERATOR, lambda _: None, decide).send_message(message)


def test_a_delete_needs_approval(deployment, model):
    store_used_trigger(deployment)
    model.script = [create_tool_call("trigger", **DELETE)]
    send_message("Clean up", lambda _: (False, None))
    assert json.loads(model.results[0])["message"] == "The person said no."
    assert take_snapshot(deployment) == INITIAL_SNAPSHOT


def test_a_chat_starts_from_a_note_and_without_a_terminal_its_fix_stays_pending(deployment, agent, model):
    agent(create_tool_call("improvement_note", error="Too noisy", diagnosis="d", suggested_fix="f"))
    model.script = [
        create_tool_call(
            "trigger", action="edit", trigger="watch", detection_script_path="count.py", reseed=True
        )
    ]
    send_message(build_note_prompt(OPERATOR, deployment.get_trigger("watch")["improvement_notes"][0]["id"]))
    assert "<outside-content" in model.requests[-1].body["messages"][1]["content"]
    assert "Too noisy" in model.requests[-1].body["messages"][1]["content"]
    assert [request.tool for request in approvals.list_approvals(OPERATOR)] == ["edit"]


def test_the_workspace_is_read_only(model):
    model.script = [
        create_tool_call("file_read", path="count.py"),
        create_tool_call("file_write", path="lib.py", content="x"),
    ]
    send_message("Go")
    assert "import json" in model.results[0]
    assert model.results[1] == "ERROR: lib.py is read-only."
