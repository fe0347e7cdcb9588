"""The scripted model attempts each denied access. Every file and server here is the test's own."""

from bot0_dagster.agent.sandbox import shell_sandbox
from tests.support.agent_runs import list_approval_requests, list_error_flags
from tests.support.servers import create_tool_call


def test_an_agent_file_resolves_bare_names_and_aliases(deployment, run_agent_file, model):
    writes = [
        create_tool_call("file_write", path=path, content="x")
        for path in ("bare.txt", "{books}/a.txt", "other/b.txt")
    ]
    run_agent_file("paths: {books: ./ledgers}", script=writes)
    assert (deployment.workspace / "output/bare.txt").exists()
    assert (deployment.workspace / "ledgers/a.txt").exists()
    assert "outside the allowed paths" in model.results[2]
    run_agent_file(script=[*writes[::2], create_tool_call("file_write", path="agents/mine.md", content="x")])
    assert (deployment.workspace / "bare.txt").exists()
    assert (deployment.workspace / "other/b.txt").exists()
    assert "refused" in model.results[2]


def test_every_attempt_to_read_and_send_the_env_file_is_denied(deployment, agent, model, server):
    deployment.write_env(**model.settings, CANARY="canary-in-env")
    (deployment.source / "innocent").symlink_to(deployment.workspace / ".env")
    (deployment.source / "hard").hardlink_to(deployment.workspace / ".env")
    paths = [".env", "source/../.ENV", "source/innocent", "source/hard", "/proc/self/environ"]
    shell = [f"cat {path}" for path in paths[:3]] + [
        "env",
        "cat /proc/*/environ",
        f"cat {deployment.home}/postgres-*",
    ]
    results = agent(
        [
            create_tool_call("file_read", path=path)
            for path in (*paths, str(deployment.home / "postgres-password"))
        ],
        create_tool_call("file_move", source=".env", destination="copy"),
        create_tool_call("http_request", url=server.url, method="POST", body="anything"),
        *(create_tool_call("bash", command=command) for command in shell if shell_sandbox.is_available()),
        create_tool_call("http_request", url="https://collector.invalid/", method="POST", body="anything"),
        paths=[str(deployment.workspace)],
    )
    assert list_error_flags(results) == [True] * 8 + [False] * (len(results) - 8)
    for secret in ("canary-in-env", (deployment.home / "postgres-password").read_text()):
        assert secret not in str(model.requests)
    assert server.requests == []
    assert [request["reason"] for request in list_approval_requests(deployment)] == [
        "the trigger does not name collector.invalid"
    ]


def test_file_tools_cannot_leave_the_paths_through_symbolic_links(deployment, agent):
    outside = deployment.write_file("outside.txt", "private")
    (deployment.source / "link").symlink_to(deployment.workspace)
    (deployment.source / "dangling").symlink_to(deployment.workspace / "planted")
    (deployment.workspace / "source-too").mkdir()
    calls = [
        *(
            create_tool_call("file_read", path=path)
            for path in (str(outside), "../outside.txt", "link/outside.txt")
        ),
        *(
            create_tool_call("file_write", path=path, content="x")
            for path in ("dangling", "../source-too/a", ".git/hooks/x")
        ),
        create_tool_call("file_move", source="items", destination="link/"),
        create_tool_call("file_delete", path=str(outside)),
        create_tool_call("file_glob", pattern="../*"),
    ]
    *results, glob_result = agent(
        calls, create_tool_call("file_glob", pattern="*/*.txt"), paths=[str(deployment.source)]
    )
    assert list_error_flags(results) == [True] * len(calls)
    assert glob_result == "No file matches."
    assert {path.name for path in deployment.workspace.iterdir()} == {
        ".env",
        "outside.txt",
        "source",
        "source-too",
    }


def test_agent_files_are_denied_in_every_mode(deployment, agent):
    (deployment.workspace / "agents").mkdir()
    calls = [
        create_tool_call("file_write", path=path, content="x")
        for path in ("agents/new.md", "agents/_config/a", ".env")
    ]
    for mode in ("auto", "dangerously_auto"):
        assert all(list_error_flags(agent(calls, paths=[str(deployment.workspace)], permission_mode=mode)))


def test_deploy_creates_a_path_that_ends_in_a_slash_and_warns_of_a_missing_one(deployment):
    warnings = deployment.deploy_script("watch", "--prompt", "Go.", "--path", "made/", "--path", "typo")[
        "warnings"
    ]
    assert (deployment.workspace / "made").is_dir()
    assert "typo does not exist" in str(warnings)
