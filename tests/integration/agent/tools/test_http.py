from tests.support.agent_runs import dump_stored_text, list_error_flags
from tests.support.servers import Server, create_tool_call


def test_a_private_address_must_be_listed_even_as_a_redirect_target(agent, server):
    with Server() as unlisted:
        server.replies = [(302, {}, {"Location": unlisted.url}), (302, {}, {"Location": "/next"})]
        results = agent(
            create_tool_call("http_request", url=server.url),
            create_tool_call("http_request", url=f"{server.url}/start"),
            create_tool_call("http_request", url=unlisted.url),
            create_tool_call("http_request", url=f"http://localhost:{unlisted.server_port}"),
            create_tool_call("http_request", url=f"http://2130706433:{unlisted.server_port}"),
            allow_hosts=[server.address, "*"],
        )
    assert list_error_flags(results) == [True, False, True, True, True]
    assert unlisted.requests == []
    assert [request.path for request in server.requests] == ["/", "/start", "/next"]


def test_a_secret_does_not_follow_a_redirect_out_of_its_prefix(deployment, agent, model, server):
    deployment.write_env(**model.settings, KEY="the-real-key")
    server.replies = [(307, {}, {"Location": "/elsewhere"})]
    agent(
        create_tool_call("http_request", url=f"{server.url}/api/a"),
        http_secrets=[f"KEY GET {server.url}/api X-Key"],
    )
    assert [request.headers.get("x-key") for request in server.requests] == ["the-real-key", None]


def test_a_bound_secret_is_added_under_its_prefix_and_never_shown(deployment, agent, model, server):
    deployment.write_env(**model.settings, GITHUB_TOKEN="the-real-token")
    server.answer = lambda request: {"you sent": request.headers.get("authorization")}
    issues = f"{server.url}/repos/acme/issues"
    results = agent(
        create_tool_call("http_request", url=f"{issues}/1/comments", method="post", body="Thanks, é"),
        create_tool_call("http_request", url=f"{issues}/1", method="DELETE"),
        create_tool_call("http_request", url=f"{issues}-private", method="POST"),
        create_tool_call("http_request", url=f"{issues}/%2e%2e/keys", method="POST"),
        http_secrets=[f"GITHUB_TOKEN GET,POST {issues}"],
    )
    assert [request.headers.get("authorization") for request in server.requests] == [
        "Bearer the-real-token",
        *[None] * 3,
    ]
    assert server.requests[0].body.decode() == "Thanks, é"
    assert results[0] == 'HTTP 200\n{"you sent": "Bearer [secret]"}'
    assert "the-real-token" not in str(model.requests)
    assert "the-real-token" not in dump_stored_text(deployment)


def test_a_redirect_that_changes_the_method_is_reported(agent, server):
    server.replies = [(301, {}, {"Location": "/new"})]
    [result] = agent(
        create_tool_call("http_request", url=server.url, method="POST"), allow_hosts=[server.address]
    )
    assert result.startswith(f"HTTP 200, after a redirect, from GET {server.url}/new")
