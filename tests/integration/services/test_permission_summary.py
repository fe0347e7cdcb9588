"""What a deploy reports about skills, custom tools, subagents and named MCP servers."""

import pytest

from tests.support.in_process import deploy_pushed, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")


def deploy_agent(**options):
    return deploy_pushed(type="manual", response_prompt="Go.", **options)


@pytest.mark.parametrize("permission_mode", ["auto", "ask", "dangerously_auto"])
@pytest.mark.parametrize("field", ["skills", "custom_tools", "agents"])
def test_the_summary_names_unconfined_code_in_every_mode(field, permission_mode):
    result = deploy_agent(permission_mode=permission_mode, confirm_tools=["*"], **{field: ["billing"]})
    assert "billing" in result.powers[field.replace("_", " ")]


def test_a_skills_snippets_are_listed_although_its_scripts_need_approval():
    result = deploy_agent(skills=["billing"], confirm_tools=["skill_run_script"])
    assert "the shell snippets of the skill billing" in result.powers["unasked"]


@pytest.mark.parametrize("field", ["skills", "custom_tools", "agents", "mcp_configs"])
def test_a_missing_reference_is_a_warning(field):
    assert "billing" in " ".join(deploy_agent(**{field: ["billing"]}).warnings)


def test_a_deployed_subagent_needs_no_file():
    store_trigger("billing")
    assert "billing" not in " ".join(deploy_agent(agents=["billing"]).warnings)
