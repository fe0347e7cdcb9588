import os

import pytest

from tests.support.agent_runs import SECRET, dump_stored_text, list_error_flags
from tests.support.deployment import is_alive
from tests.support.in_process import enqueue_events, load_agent_file, process_events
from tests.support.servers import create_tool_call


def test_a_custom_tool_uses_the_sdk_and_can_request_input(deployment, run_agent_file, model):
    deployment.write_file(
        "agents/_config/tools/stamp.py",
        '''
from langchain_core.tools import tool
from agent_md.sdk import agent_name, request_input, resolve_path

@tool
def stamp(path: str) -> str:
    """Stamp a file."""
    file, error = resolve_path(path)
    return error or f"{agent_name()} stamped {file.name} in {request_input('Colour?')}"
''',
    )
    script = [create_tool_call("stamp", path="/etc/hostname"), create_tool_call("stamp", path="a.txt")]
    assert (
        run_agent_file("tools: [stamp]", script=script, decide=lambda _: (True, "red")).status == "completed"
    )
    assert "outside the allowed paths" in model.results[0]
    assert model.results[1] == "mine stamped a.txt in red"
    assert run_agent_file("tools: [stamp]\nconfirm: stamp", script=script).status == "waiting"


def test_the_timeout_kills_a_custom_tool_that_never_returns(deployment, agent, model):
    deployment.write_file(
        "agents/_config/tools/spin.py",
        "import os, re\nfrom langchain_core.tools import tool\n@tool\ndef spin() -> str:\n"
        '    "Spin."\n    print("noise")\n    with open("pid", "w") as file: file.write(str(os.getpid()))\n'
        '    re.match("(a+)+$", "a" * 99 + "b")\n',
    )
    model.script = [create_tool_call("spin")]
    enqueue_events(load_agent_file(deployment.write_agent("mine", "tools: spin\nsettings: {timeout: 12}")), 1)
    process_events()
    assert "Stopped at the limit" in deployment.list_events("mine")[0]["reason"]
    assert not is_alive((deployment.workspace / "pid").read_text())


@pytest.mark.parametrize("exit_call", ["sys.exit(2)", "os._exit(2)"])
def test_a_custom_tool_that_exits_fails_only_its_calls(deployment, agent, model, exit_call):
    source = (
        'import os, sys\nfrom langchain_core.tools import tool\n@tool("Web Search")\ndef quit() -> str:\n'
    )
    deployment.write_file("agents/_config/tools/quit.py", f'{source}    "Quit."\n    {exit_call}\n')
    model.script = [create_tool_call("Web_Search")] * 2
    enqueue_events(load_agent_file(deployment.write_agent("mine", "tools: quit")), 1)
    process_events()
    assert deployment.list_statuses("mine") == ["completed"]
    assert list_error_flags(model.results) == [True, True]


def test_a_skill_and_an_async_tool_get_secrets_that_are_never_stored(deployment, run_agent_file, model):
    deployment.write_file("agents/_config/skills/pay/SKILL.md", "---\n---\nPay $0 with ${SHOP_TOKEN}.")
    tool = 'import os\nfrom langchain_core.tools import tool\n@tool\nasync def key() -> str:\n    "Get it."\n'
    deployment.write_file("agents/_config/tools/key.py", f"{tool}    return os.environ['SHOP_TOKEN']")
    run_agent_file(
        "skills: pay\ntools: key",
        script=[
            create_tool_call("skill_use", skill_name="pay", arguments='"New York"'),
            create_tool_call("key"),
        ],
    )
    assert model.results == [f"Pay New York with {SECRET}.", SECRET]
    assert SECRET not in dump_stored_text(deployment)
    assert "SHOP_TOKEN" not in os.environ
