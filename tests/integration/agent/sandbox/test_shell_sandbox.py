from bot0_dagster.agent.sandbox import shell_sandbox
from tests.support.agent_runs import list_approval_requests, needs_sandbox
from tests.support.servers import create_tool_call


@needs_sandbox
def test_bash_can_access_only_the_triggers_paths(deployment, agent, server):
    outside = deployment.write_file("outside.txt", "private")
    host, port = server.server_address
    results = agent(
        create_tool_call("bash", command="printf 'b\\na\\n' | sort > sorted && cat sorted"),
        create_tool_call("bash", command=f"cat {outside}"),
        create_tool_call("bash", command=f"echo x >> {outside}"),
        create_tool_call("bash", command=f"chmod 777 {outside}"),
        create_tool_call("bash", command="rm items"),
        create_tool_call("bash", command=f"echo 'GET /' > /dev/tcp/{host}/{port}"),
        create_tool_call("bash", command=f"echo x > /dev/udp/{host}/{port}"),
        paths=[str(deployment.source)],
    )
    assert results[0] == "Exit code 0\na\nb\n"
    assert [result.splitlines()[0] for result in results[1:]] == ["Exit code 1"] * 6
    assert outside.read_text() == "private"
    assert (deployment.source / "items").exists()
    assert server.requests == []


@needs_sandbox
def test_bash_and_the_file_tools_share_the_scratch_directory(agent):
    results = agent(
        create_tool_call("bash", command="echo hi > a; cat a"), create_tool_call("file_read", path="a")
    )
    assert results == ["Exit code 0\nhi\n", "1\thi"]


@needs_sandbox
def test_bash_can_use_the_workspace_except_its_env_file(deployment, agent):
    results = agent(
        create_tool_call("bash", command="mkdir source/out && echo hi > source/out/a && cat source/out/a"),
        create_tool_call("bash", command="cat .env || echo x >> .env || mkdir agents || echo x > new"),
        create_tool_call("file_write", path="new", content=""),
        create_tool_call("bash", command="echo there > new && cat new"),
        paths=[str(deployment.workspace)],
    )
    assert results[0] == "Exit code 0\nhi\n"
    assert results[3] == "Exit code 0\nthere\n"
    assert results[1].startswith("Exit code 1\nThe sandbox allows only")


def test_without_a_sandbox_bash_requires_approval(deployment, agent, monkeypatch):
    monkeypatch.setattr(shell_sandbox, "is_available", lambda: False)
    agent(create_tool_call("bash", command="echo hi"))
    assert [request["reason"] for request in list_approval_requests(deployment)] == [
        "this machine has no sandbox for it"
    ]
