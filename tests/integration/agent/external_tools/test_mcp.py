import json
import shlex

import pytest

from tests.support.agent_runs import (
    approve_first_request,
    get_latest_attempt,
    list_approval_requests,
)
from tests.support.deployment import MCP_SERVER
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_an_mcp_server_on_stdio_gets_only_the_variables_that_it_names(deployment, agent, model):
    deployment.write_env(**model.settings, SHOP_TOKEN="a-shop-secret", UNNAMED="another")
    shop = {"shop": f"SHOP_TOKEN=$SHOP_TOKEN {shlex.join(MCP_SERVER)}"}
    results = agent(
        create_tool_call("shop_price", item="tea"),
        create_tool_call("shop_order", item="tea"),
        mcp_servers=shop,
    )
    assert results == ["tea costs 3. [secret] None"]
    [request] = list_approval_requests(deployment)
    assert request["tool"] == "shop_order"
    assert not ((deployment.source / "orders").exists())
    approve_first_request(deployment)
    process_events()
    assert (deployment.source / "orders").read_text() == "tea\n"
    assert deployment.list_statuses("watch") == ["completed"]


def test_mcp_servers_come_from_the_json_file(deployment, run_agent_file, model):
    entry = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:], "env": {"SHOP_TOKEN": "${SHOP_TOKEN}"}}
    deployment.write_file("agents/_config/mcp-servers.json", json.dumps({"shop": entry}))
    run_agent_file("mcp: [shop]", script=[create_tool_call("price", item="tea")])
    assert "tea costs 3. [secret] None" in model.results[0]


@pytest.mark.parametrize(
    ("address", "cause"),
    [("no-such-program", "not found"), ("http://127.0.0.1:{port}/mcp", "connect")],
)
def test_an_unreachable_server_is_named_and_the_event_is_retried(deployment, model, address, cause):
    deployment.write_env(**model.settings)
    enqueue_events(
        store_trigger(response_prompt="Go.", mcp_servers={"shop": address.format(port=deployment.port)}), 1
    )
    process_events()
    record = get_latest_attempt(deployment)
    assert record["error"].startswith("The MCP server shop did not start")
    assert cause in record["error"]
    assert deployment.list_statuses("watch") == ["pending"]
    assert model.requests == []
