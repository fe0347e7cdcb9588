"""Which Composio tools an agent gets, and on which account they run."""

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import file_triggers, triggers
from tests.support.composio import MAIL, create_tool
from tests.support.in_process import (
    deploy_pushed,
    enqueue_events,
    process_events,
)
from tests.support.servers import create_tool_call

pytestmark = pytest.mark.usefixtures("composio")


def test_a_large_toolkit_is_searched_and_not_sent_whole(deployment, agent, composio, model):
    deployment.write_env(**composio.settings, **model.settings)
    composio.tools = [create_tool(f"BIG_THING_{n}") for n in range(300)] + [
        create_tool("BIG_FIND_STARS", "readOnlyHint")
    ]
    results = agent(
        create_tool_call("search_tools", queries=["stars"]), create_tool_call("BIG_FIND_STARS"), toolkit="big"
    )
    assert "BIG_THING" not in str(model.requests[0].body)
    assert results[1] == '{"sent": true}'


@pytest.mark.parametrize(
    ("toolkit", "slug", "expected_account"),
    [
        ("slack", "SLACK_LIST_CHANNELS", "ca_slack"),
        ("gmail", "GMAIL_FETCH_EMAILS", "ca_default"),
        ("instagram", "INSTAGRAM_GET_COMMENTS", None),
    ],
)
def test_a_toolkit_runs_on_its_own_account(deployment, composio, model, toolkit, slug, expected_account):
    deployment.write_env(**composio.settings, **model.settings)
    composio.other_accounts = [
        {"id": "ca_expired", "status": "EXPIRED", "toolkit": {"slug": "slack"}},
        {"id": "ca_slack", "status": "ACTIVE", "toolkit": {"slug": "slack"}},
        {"id": "ca_second_mailbox", "status": "ACTIVE", "toolkit": {"slug": "gmail"}},
    ]
    model.script = [create_tool_call(slug)]
    deploy_pushed(type="composio_native", composio_slug=MAIL, toolkit=toolkit, response_prompt="Go.")
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), "an email")
    process_events()
    assert [execution.get("connected_account_id") for execution in composio.executed] == [expected_account]


def test_an_agent_file_with_an_unknown_toolkit_does_not_load(deployment):
    with pytest.raises(Bot0Error, match=r"mail\.md:3: .*Did you mean gmail"):
        file_triggers.load_file(OPERATOR, deployment.write_agent("mail", "name: a\ntoolkit: gmial"))
