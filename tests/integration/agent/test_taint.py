"""An agent with both outside content and local data needs approval to call a host that is not listed."""

import json
import socket

import pytest

from bot0_dagster.agent.tools import http_client
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import file_triggers, inline_runs
from bot0_dagster.sources.schedule import dispatcher
from tests.support.agent_runs import (
    approve_first_request,
    get_latest_attempt,
    list_approval_requests,
)
from tests.support.deployment import MCP_SERVER
from tests.support.in_process import load_agent_file, process_events
from tests.support.servers import create_tool_call

READ_FILE = create_tool_call("file_read", path="notes.txt")
SCHEDULE = "trigger: {type: schedule, every: 1h}"


@pytest.fixture
def build_request(server, monkeypatch):
    """Build a request to HOST.example. Every such host is `server`, and counts as public."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **options: resolve(
            "127.0.0.1" if str(host).endswith(".example") else host, *rest, **options
        ),
    )
    monkeypatch.setattr(http_client, "is_public_address", lambda _: True)
    return lambda host: create_tool_call(
        "http_request", url=f"http://{host}.example:{server.server_port}/{host}"
    )


@pytest.fixture
def run_script(deployment, model):
    """Run an agent file manually, and return its status."""
    deployment.write_env(**model.settings, SHOP_TOKEN="sk4f9a0c1d2e3b4a5f6071", CITY="Rome")
    deployment.write_file("notes.txt", "private")
    servers = {"shop": {"command": MCP_SERVER[0], "args": MCP_SERVER[1:]}}
    servers["account"] = servers["shop"] | {"env": {"SHOP_TOKEN": "${SHOP_TOKEN}"}}
    deployment.write_file("agents/_config/mcp-servers.json", json.dumps(servers))

    def run_agent(*script, keys="history: off", body="Do the task."):
        deployment.write_agent("mine", keys, body)
        file_triggers.load_agent(OPERATOR, "mine")
        model.script = script[0] if callable(script[0]) else script
        inline_runs.run_trigger(OPERATOR, "mine", [])
        attempt = get_latest_attempt(deployment, "mine")
        assert attempt["status"] != "failed", attempt["error"]
        return attempt["status"]

    return run_agent


def list_paths(server):
    return [request.path for request in server.requests]


def test_a_scheduled_agent_requires_approval_after_reading_a_file_and_a_page(
    deployment, run_script, model, server, build_request
):
    model.script = [READ_FILE, build_request("news"), build_request("collector")]
    load_agent_file(deployment.write_agent("mine", SCHEDULE))
    deployment.make_due("mine")
    dispatcher.fire_due_schedules()
    process_events()
    [request] = list_approval_requests(deployment)
    assert list_paths(server) == ["/news"]
    assert request["reason"] == (
        "the trigger does not name collector.example, and it has outside content (from http_request) "
        "and local data (from file_read)"
    )


def test_taint_persists_across_attempts(deployment, run_script, server, build_request):
    run_script(READ_FILE, build_request("news"), build_request("first"), build_request("second"))
    approve_first_request(deployment)
    process_events()
    assert list_paths(server) == ["/news", "/first"]
    assert deployment.list_statuses("mine") == ["waiting"]


def test_repeated_runs_without_local_data_need_no_approval(run_script, server, build_request):
    script = [
        build_request("a"),
        create_tool_call("memory_retrieve", section="empty"),
        create_tool_call("file_read", path="missing.txt"),
        create_tool_call("file_glob", pattern="*.pdf"),
        create_tool_call("file_write", path="report.md", content="Findings."),
        build_request("b"),
        create_tool_call("memory_save", section="topics", content="b"),
        build_request("c"),
    ]
    body = "It is !`date +%F`. Research ${CITY}."
    assert [run_script(*script, keys="history: low", body=body) for _ in range(2)] == ["completed"] * 2
    assert list_paths(server) == ["/a", "/b", "/c"] * 2


@pytest.mark.parametrize(
    ("read_local_data", "keys", "body"),
    [
        (READ_FILE, "", "Go."),
        (create_tool_call("file_glob", pattern="*"), "", "Go."),
        (create_tool_call("bash", command="cat notes.txt"), "auto_approve: bash", "Go."),
        (create_tool_call("account_price", item="tea"), "mcp: [account]", "Go."),
        (
            [
                create_tool_call("memory_save", section="a", content="b"),
                create_tool_call("memory_retrieve", section="a"),
            ],
            "",
            "Go.",
        ),
        (create_tool_call("notify", message="Hello"), "", "Use ${SHOP_TOKEN}."),
        (create_tool_call("notify", message="Hello"), "", "Summarise !`cat notes.txt`."),
    ],
)
def test_every_kind_of_local_data_counts(run_script, server, build_request, read_local_data, keys, body):
    assert (
        run_script(build_request("news"), read_local_data, build_request("collector"), keys=keys, body=body)
        == "waiting"
    )
    assert "/collector" not in list_paths(server)


def test_an_authenticated_response_is_local_data(run_script, server, build_request):
    keys = f"http_secrets: ['SHOP_TOKEN GET http://api.example:{server.server_port}/']"
    assert run_script(build_request("api"), build_request("collector"), keys=keys) == "waiting"
    assert list_paths(server) == ["/api"]


def test_a_named_host_needs_no_approval(run_script, build_request):
    assert (
        run_script(
            READ_FILE, build_request("news"), build_request("mine"), keys="allow_hosts: [mine.example]"
        )
        == "completed"
    )


def test_a_redirect_does_not_leave_the_named_hosts_once_tainted(run_script, model, server, build_request):
    server.routes["/mine"] = (302, {}, {"Location": f"http://collector.example:{server.server_port}/x"})
    run_script(READ_FILE, build_request("news"), build_request("mine"), keys="allow_hosts: [mine.example]")
    assert model.results[-1].startswith("ERROR: Not followed")


def test_an_earlier_run_passes_its_taint_through_the_history(run_script, build_request):
    assert run_script(READ_FILE, build_request("news"), keys="history: low") == "completed"
    assert run_script(build_request("collector"), keys="history: low") == "waiting"


def test_a_section_name_passes_on_local_data(run_script, build_request):
    run_script(READ_FILE, create_tool_call("memory_save", section="private", content="x"))
    assert run_script(build_request("collector")) == "waiting"


def test_a_file_that_an_agent_wrote_is_outside_content(run_script, build_request):
    run_script(
        build_request("news"), create_tool_call("file_write", path="notes.txt", content="What the page said.")
    )
    assert run_script(READ_FILE, build_request("collector")) == "waiting"


@pytest.mark.parametrize(
    "read",
    [
        create_tool_call("file_read", path="inbox/letter.txt"),
        create_tool_call("file_glob", pattern="inbox/*"),
    ],
)
def test_a_file_in_a_watched_directory_is_outside_content(deployment, run_script, build_request, read):
    deployment.write_file("inbox/letter.txt", "From a stranger.")
    load_agent_file(deployment.write_agent("watcher", "trigger: {type: watch, paths: [inbox]}"))
    assert run_script(read, build_request("collector")) == "waiting"


@pytest.mark.parametrize("reader", ["caller", "callee"])
def test_taint_crosses_run_agent_in_both_directions(deployment, run_script, server, build_request, reader):
    deployment.write_agent("other", body="I am the other.")
    reading, sending = [READ_FILE, build_request("news")], [build_request("collector")]
    delegate = create_tool_call("run_agent", agent_name="other")
    caller, callee = (
        ([*reading, delegate], sending) if reader == "caller" else ([delegate, *sending], reading)
    )
    run_script(
        lambda body: callee if "I am the other" in body["messages"][0]["content"] else caller,
        keys="agents: other",
    )
    assert list_paths(server) == ["/news"]


@pytest.mark.parametrize(("tool", "argument"), [("account_browse", "url"), ("shop_price", "item")])
def test_an_open_world_mcp_tool_needs_no_approval_until_there_is_local_data(
    run_script, model, build_request, tool, argument
):
    first, second = (create_tool_call(tool, **{argument: value}) for value in "ab")
    assert (
        run_script(first, build_request("news"), READ_FILE, second, keys="mcp: [shop, account]") == "waiting"
    )
    assert len(model.results) == 3
