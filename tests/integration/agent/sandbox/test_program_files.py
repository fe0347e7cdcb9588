import pytest

from tests.support.agent_runs import (
    approve_first_request,
    list_approval_requests,
    list_error_flags,
    needs_sandbox,
)
from tests.support.in_process import enqueue_events, load_agent_file, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_a_script_that_another_trigger_runs_is_read_only(deployment, agent, model):
    deployment.write_file("source/handler.py", "")
    store_trigger("other", response_command="python3 source/handler.py >> source/items")
    model.script = [
        [create_tool_call("file_append", path=name, content="x") for name in ("handler.py", "items")]
    ]
    enqueue_events(store_trigger(response_prompt="Go.", paths=[str(deployment.source)]), 1)
    process_events()
    assert list_error_flags(model.results) == [True, False]


def test_code_that_an_agent_file_names_is_read_only_even_before_it_exists(deployment, agent):
    deployment.write_file("check.sh", "")
    deployment.write_agent("polls", "trigger: {type: script, script: check.sh, every: 1h}")
    deployment.write_agent("waits", "trigger:\n  type: script\n  every: 1h\n  script: >-\n    later")
    deployment.write_agent("typo", "concurrency: many\ntrigger: {type: script, script: mended, every: 1h}")
    deployment.write_file("bare", "")
    deployment.write_agent(
        "snips", body="!`sh snippet.sh; sh bare # don't` !`sh -c 'cd lib && python3 inner.py|head'`"
    )
    deployment.write_file("agents/_config/skills/a/SKILL.md", "It is !`python3 skill.py`.")
    servers = '{"a": {"args": null}, "b": {"command": "node", "args": ["server.js"]}}'
    deployment.write_file("agents/_config/mcp-servers.json", servers)
    (deployment.workspace / "agents" / "linked.md").symlink_to(deployment.write_file("linked.txt", ""))
    names = ["check.sh", "later", "mended", "bare", "snippet.sh", "lib/inner.py", "skill.py", "server.js"]
    names += ["linked.txt", "node_modules/a/index.js", ".venv/bin/python", "own.txt"]
    calls = [create_tool_call("file_write", path=name, content="x") for name in names]
    assert list_error_flags(agent(calls, paths=[str(deployment.workspace)])) == [True] * 11 + [False]


@pytest.mark.parametrize(
    "write",
    [
        create_tool_call("file_write", path="helper.py", content="x"),
        create_tool_call("file_append", path="Makefile", content="x"),
        create_tool_call("file_write", path="json/__init__.py", content="x"),
        create_tool_call("file_write", path=".config/settings.json", content="x"),
        create_tool_call("file_move", source="source/items", destination="lib/shadow.js"),
        pytest.param(
            create_tool_call("bash", command="echo x >> source/items; echo x > lib/a.py"), marks=needs_sandbox
        ),
    ],
)
def test_changing_a_loadable_file_requires_approval(deployment, model, write):
    deployment.write_env(**model.settings)
    deployment.write_file("lib/a.py", "")
    store_trigger("other", response_command="make report")
    model.script = [write]
    enqueue_events(load_agent_file(deployment.write_agent("mine")), 1)
    process_events()
    [request] = list_approval_requests(deployment)
    assert request["reason"].endswith("which a command of yours may load as code")
    assert (deployment.source / "items").read_text() == ""
    approve_first_request(deployment)
    process_events()
    assert not model.results[0].startswith("ERROR")


@pytest.mark.parametrize(
    ("command", "keys", "path"),
    [
        ("make", "", "output/a.py"),
        ("make", "paths: [source]", "source/a.py"),
        ("make", "", "a.csv"),
        ("date", "", "a.py"),
    ],
)
def test_other_writes_in_a_commands_directory_need_no_approval(deployment, model, command, keys, path):
    deployment.write_env(**model.settings)
    store_trigger("other", response_command=command)
    model.script = [create_tool_call("file_write", path=path, content="x")]
    enqueue_events(load_agent_file(deployment.write_agent("mine", keys)), 1)
    process_events()
    assert (deployment.workspace / path).read_text() == "x"
