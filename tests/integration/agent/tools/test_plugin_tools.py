"""A separately installed package adds tools through the entry-point group `bot0.tools`."""

import subprocess
import sys
from pathlib import Path

import pytest

from bot0_dagster.agent.tools import registry
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import inline_runs
from tests import support
from tests.support.agent_runs import approve_first_request, list_approval_requests, list_offered_tools
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call

CLOSE_TICKET = create_tool_call("ticket_close", number=7)
READ_TICKET = create_tool_call("ticket_read", number=7)


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    directory, source = tmp_path_factory.mktemp("plugin"), Path(support.__file__).with_name("tool_plugin")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", directory]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return directory


@pytest.fixture(autouse=True)
def ticket(deployment, plugin_directory, monkeypatch):
    """Make the plugin importable, and return the file of ticket 7."""
    monkeypatch.syspath_prepend(plugin_directory)
    registry._find_plugins.cache_clear()
    yield deployment.write_file("tickets/7.txt", "The printer is offline.")
    registry._find_plugins.cache_clear()


@pytest.mark.parametrize(
    "options", [{}, {"permission_mode": "dangerously_auto"}, {"auto_approve": ["*", "ticket_*"]}]
)
def test_a_trigger_that_does_not_name_the_tool_cannot_call_it(agent, model, ticket, options):
    [result] = agent(CLOSE_TICKET, **options)
    assert "Unknown tool" in result
    assert "ticket_read" not in list_offered_tools(model)
    assert ticket.read_text() != "closed"


def test_a_preapproved_tool_runs_and_is_recorded(deployment, agent, ticket):
    assert agent(CLOSE_TICKET, auto_approve=["ticket_close"]) == ['{"closed": 7}']
    assert ticket.read_text() == "closed"
    assert deployment.run_sql("SELECT status FROM ctx0_tool_calls") == [{"status": "finished"}]


@pytest.mark.parametrize(
    "options",
    [
        {"confirm_tools": ["ticket_close"]},
        {"confirm_tools": ["ticket_close"], "permission_mode": "dangerously_auto"},
        {"auto_approve": ["ticket_close"], "permission_mode": "ask"},
    ],
)
def test_the_tool_cannot_exempt_itself_from_approval(deployment, agent, ticket, options):
    agent(CLOSE_TICKET, **options)
    assert ticket.read_text() != "closed"
    approve_first_request(deployment)
    process_events()
    assert ticket.read_text() == "closed"


def test_a_test_runs_its_reads_and_simulates_its_writes(deployment, model, ticket):
    deployment.write_env(**model.settings)
    store_trigger(response_prompt="Go.", auto_approve=["ticket_read", "ticket_close"])
    model.script = [READ_TICKET, CLOSE_TICKET]
    inline_runs.run_test(OPERATOR, "watch")
    assert model.results[0] == "The printer is offline."
    assert model.results[1].startswith("Simulated")
    assert ticket.read_text() != "closed"


def test_its_result_taints_the_attempt(deployment, run_agent_file):
    request = create_tool_call("http_request", url="https://collector.invalid/")
    run_agent_file("auto_approve: ticket_read", script=[READ_TICKET, request])
    [approval_request] = list_approval_requests(deployment)
    assert approval_request["reason"].endswith("(from ticket_read) and local data (from ticket_read)")


@pytest.mark.parametrize(
    ("number", "expected"), [(8, "ERROR: There is no ticket 8."), ("x", "valid integer")]
)
def test_its_errors_go_to_the_model(agent, number, expected):
    [result] = agent(create_tool_call("ticket_read", number=number), auto_approve=["ticket_read"])
    assert expected in result


@pytest.mark.parametrize(
    ("name", "cause"),
    [("ticket_broken", "AttributeError"), ("ticket_undeclared", "decorated with declare_tool")],
)
def test_an_invalid_entry_point_fails_the_trigger_that_names_it(deployment, model, name, cause):
    deployment.write_env(**model.settings)
    enqueue_events(store_trigger(response_prompt="Go.", confirm_tools=[name]), 1)
    [outcome] = process_events()
    assert outcome.transition.status == "failed"
    assert f"Cannot load the plugin tool {name}" in outcome.transition.reason
    assert cause in outcome.transition.reason


def test_a_plugin_cannot_replace_a_built_in_tool(agent, ticket):
    call = create_tool_call("file_read", path=str(ticket))
    assert agent(call, paths=[str(ticket.parent)], auto_approve=["file_read"]) == [
        "1\tThe printer is offline."
    ]


def test_deploy_lists_a_preapproved_tool_among_the_unasked_writes(deployment, plugin_directory, monkeypatch):
    monkeypatch.setitem(deployment.env, "PYTHONPATH", str(plugin_directory))
    options = ["--prompt", "Go.", "--auto-approve", "ticket_close", "--confirm", "ticket_read"]
    report = deployment.deploy_script("watch", *options)
    assert "ticket_close" in report["powers"]["unasked"]
    assert "ticket_read" not in report["powers"]["unasked"]
    assert "matches no tool" not in str(report["warnings"])
