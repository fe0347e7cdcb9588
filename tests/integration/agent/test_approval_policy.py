import sys

import pytest

from bot0_dagster.agent import tool_executor
from bot0_dagster.db import database
from bot0_dagster.execution import outcome_reports
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import users
from tests.support.agent_runs import approve_first_request
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_without_a_terminal_an_approval_request_is_stored(deployment, run_agent_file):
    assert (
        run_agent_file(
            "confirm: file_write", script=[create_tool_call("file_write", path="a", content="x")]
        ).status
        == "waiting"
    )
    approve_first_request(deployment)
    process_events()
    assert deployment.list_statuses("mine") == ["completed"]
    assert (deployment.workspace / "a").read_text() == "x"


def test_a_guests_approval_request_expires(deployment, model):
    deployment.write_env(**model.settings)
    guest_id = users.save_user(OPERATOR, "guest").id
    model.script = [create_tool_call("file_glob", pattern="*")]
    with database.confine(guest := Principal(guest_id)):
        enqueue_events(store_trigger(principal=guest, response_prompt="Go.", permission_mode="ask"), 1)
    process_events()
    deployment.run_sql("UPDATE ctx0_tool_calls SET expires_at = now()")
    outcome_reports.expire_approvals()
    process_events()
    assert model.results == [tool_executor.EXPIRED_RESULT]


def test_deleting_requires_approval_unless_it_is_preapproved(deployment, agent):
    delete, paths = create_tool_call("file_delete", path="items"), [str(deployment.source)]
    agent(delete, paths=paths)
    assert deployment.list_statuses("watch") == ["waiting"]
    assert (deployment.source / "items").exists()
    agent(delete, paths=paths, auto_approve=["file_delete"])
    assert deployment.list_statuses("watch") == ["completed"]
    assert not ((deployment.source / "items").exists())


def test_in_ask_mode_every_tool_except_notify_requires_approval(deployment, agent, model):
    steps = create_tool_call("notify", message="Hello"), create_tool_call("memory_retrieve", section="a")
    assert agent(*steps, permission_mode="ask", auto_approve=["*"]) == ["Queued for the owner."]
    approve_first_request(deployment)
    process_events()
    assert model.results[1] == "Nothing is saved under a."


def test_in_dangerously_auto_mode_no_tool_requires_approval(deployment, agent, server):
    outside = deployment.write_file("outside.txt", "x")
    results = agent(
        create_tool_call("http_request", url=server.url),
        create_tool_call("bash", command=f"{sys.executable} -c 'print(6 * 7)'"),
        create_tool_call("file_delete", path=str(outside)),
        permission_mode="dangerously_auto",
    )
    assert results == ["HTTP 200\n{}", "Exit code 0\n42\n", f"Deleted {outside}."]


@pytest.mark.parametrize("pattern", ["POST", "post", "http_request:POST"])
def test_confirm_can_match_one_http_method(deployment, agent, server, pattern):
    requests = [create_tool_call("http_request", url=server.url, method=method) for method in ("GET", "post")]
    agent(*requests, allow_hosts=[server.address], confirm_tools=[pattern], auto_approve=["http_request"])
    assert [request.method for request in server.requests] == ["GET"]
    approve_first_request(deployment)
    process_events()
    assert [request.method for request in server.requests] == ["GET", "POST"]
