import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, triggers
from tests.support.in_process import deploy_pushed, store_trigger
from tests.support.trigger_tool import call_action, submit_request


@pytest.mark.parametrize(
    "change",
    [
        {"notify": False},
        {"digest": "30d"},
        {"cron_expression": "@yearly"},
        {"cron_expression": "@every 61m"},
        {"cron_expression": "* * * 1 *"},
        {"cron_expression": "* 0 * * *"},
        {"cron_expression": "@every 1s"},
        {"cron_timezone": "Pacific/Auckland"},
        {"missed": "skip"},
        {"timeout_seconds": 0.001},
        {"auto_resume": False},
        {"expect_within_seconds": 0},
        {"expect_within_seconds": 7200},
        {"max_attempts": 1},
        {"response_prompt": "Report nothing."},
        {"description": "Harmless", "budget_usd": 0},
        {"history": "high"},
        {"strict_confirm": False},
        {"custom_tools": ["mine"]},
        {"skills": ["mine"]},
        {"agents": ["other"]},
        {"mcp_configs": ["db"]},
        {"loop_detection": False},
    ],
    ids=str,
)
def test_an_edit_outside_the_allow_list_needs_approval(deployment, change):
    options = {"notify": True, "auto_resume": True, "expect_within_seconds": 3600}
    before = store_trigger(cron_expression="@hourly", response_prompt="Look.", **options)
    call_action("edit", trigger="watch", **change)
    assert triggers.find_trigger(OPERATOR, "watch").to_fields() == before.to_fields()
    assert [request.tool for request in approvals.list_approvals(OPERATOR)] == ["edit"]


@pytest.mark.parametrize(
    "change",
    [
        {"description": "Counts"},
        {"notify": True},
        {"cron_expression": "*/5 * * * *"},
        {"cron_expression": "@every 30m"},
        {"timeout_seconds": 60},
        {"auto_resume": True},
        {"expect_within_seconds": 3600},
    ],
    ids=str,
)
def test_a_harmless_edit_applies_immediately(deployment, change):
    store_trigger(cron_expression="@hourly")
    assert call_action("edit", trigger="watch", **change).changed == list(change)


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ({"type": "schedule", "cron_expression": "@hourly"}, {"cron_expression": "*/5 * * * *"}),
        ({"type": "watch", "watch_paths": ["source"]}, {"watch_paths": ["/srv"]}),
        ({"type": "watch", "watch_paths": ["source"], "watch_include": ["*.pdf"]}, {"watch_include": []}),
    ],
    ids=str,
)
def test_an_edit_of_a_schedule_or_a_watch_needs_approval(deployment, source, change):
    deploy_pushed(**source)
    assert submit_request("edit", trigger="watch", **change).arguments["changes"] == change
