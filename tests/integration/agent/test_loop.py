from tests.support.servers import create_tool_call


def test_a_disabled_agent_can_be_run_manually(run_agent_file):
    assert run_agent_file("enabled: false").status == "completed"


def test_invalid_calls_to_different_tools_do_not_end_the_attempt(deployment, agent):
    names = ["file_read", "file_write", "file_glob", "file_move", "file_read"]
    steps = [create_tool_call(name, unknown=number) for number, name in enumerate(names * 2)]
    assert len(agent(*steps)) == 10
    assert deployment.list_statuses("watch") == ["completed"]


def test_repeated_invalid_calls_fail_the_event(deployment, agent):
    agent(*(create_tool_call("file_read", attempt=number) for number in range(10)))
    [event] = deployment.list_events("watch")
    assert event["status"] == "failed"
    assert "file_read" in event["reason"]
