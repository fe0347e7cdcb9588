import json
import re
import shlex
import subprocess

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import inline_runs
from tests.support.agent_runs import (
    SHOP_SERVER,
)
from tests.support.deployment import MCP_SERVER, find_free_port, is_listening
from tests.support.in_process import load_agent_file, process_events
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until

VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def test_every_mcp_tool_is_callable_under_a_name_that_providers_accept(agent, model):
    agent(mcp_servers=SHOP_SERVER)
    names = [tool["function"]["name"] for tool in model.requests[0].body["tools"]]
    assert all(map(VALID_NAME.fullmatch, names))
    calls = [create_tool_call(name) for name in names if "catalog" in name]
    results = agent(
        calls, mcp_servers=SHOP_SERVER, auto_approve=["shop_catalog.*", "shop_catalog_get-entity"]
    )
    assert results == [f"Called catalog{end}." for end in (".get-entity", "_get-entity", "." + "long_" * 20)]


@pytest.mark.parametrize(("pattern", "tool_name"), [("books_*", "books_order"), ("order", "order")])
def test_an_agent_files_mcp_tools_have_the_prefix_and_keep_their_own_names(
    deployment, model, pattern, tool_name
):
    deployment.write_env(**model.settings)
    servers = {"books": {"command": MCP_SERVER[0], "args": MCP_SERVER[1:]}}
    deployment.write_file("agents/_config/mcp-servers.json", json.dumps(servers))
    load_agent_file(deployment.write_agent("mine", f"mcp: [books]\nauto_approve: ['{pattern}']"))
    model.script = [create_tool_call(tool_name, item="tea")]
    assert inline_runs.run_trigger(OPERATOR, "mine", []).warnings == []
    assert "books_order" in str(model.requests[0].body["tools"])
    assert (deployment.source / "orders").read_text() == "tea\n"


def test_a_preapproved_tool_runs_on_an_http_server(deployment, agent):
    port = find_free_port()
    with subprocess.Popen([*MCP_SERVER, str(port)], cwd=deployment.workspace) as process:
        try:
            wait_until(lambda: is_listening(port))
            shop = {"shop": f"http://127.0.0.1:{port}/mcp"}
            [result] = agent(
                create_tool_call("shop_order", item="tea"), mcp_servers=shop, auto_approve=["shop_*"]
            )
        finally:
            process.kill()
    assert "Ordered." in result
    assert (deployment.source / "orders").read_text() == "tea\n"


def test_a_server_that_exits_during_a_call_loses_no_event(deployment, agent):
    agent(create_tool_call("shop_crash"), mcp_servers={"shop": shlex.join(MCP_SERVER)})
    deployment.skip_backoff()
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
    assert "< ERROR" in deployment.run_command("logs")


def test_a_server_may_take_longer_to_start_than_the_librarys_default_of_five_seconds(agent):
    [result] = agent(
        create_tool_call("shop_price", item="tea"), mcp_servers={"shop": f"sleep 5; {SHOP_SERVER['shop']}"}
    )
    assert "tea costs 3" in result
