from tests.support.agent_runs import approve_first_request, list_offered_tools
from tests.support.composio import create_tool
from tests.support.in_process import process_events
from tests.support.servers import create_tool_call


def test_a_found_tool_can_be_called_after_its_approval(deployment, agent, model, composio):
    deployment.write_env(**composio.settings, **model.settings)
    composio.tools = [create_tool(f"WIDE_SEND_{n}") for n in range(30)]
    agent(
        create_tool_call("search_tools", queries=["send 17"]),
        create_tool_call("WIDE_SEND_17"),
        toolkit="wide",
    )
    approve_first_request(deployment)
    process_events()
    assert [execution["slug"] for execution in composio.executed] == ["WIDE_SEND_17"]


def test_only_the_tools_that_a_search_found_are_offered(deployment, agent, model, composio):
    deployment.write_env(**composio.settings, **model.settings)
    composio.tools = [create_tool(f"LARGE_SEND_{index}") for index in range(30)]
    invalid_search = create_tool_call("search_tools", queries=17)
    agent(invalid_search, create_tool_call("search_tools", queries=["17"]), toolkit="large")
    assert [name for name in list_offered_tools(model) if name.startswith("LARGE")] == ["LARGE_SEND_17"]
