import pytest
from playwright.sync_api import expect

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers, users
from tests.support.deployment import COUNTER
from tests.support.trigger_tool import DELETE, call_action, store_used_trigger


@pytest.fixture
def console(deployment, gateway, tab):
    tab.goto(users.build_login_url(OPERATOR))
    return tab


def test_a_watch_is_deployed_with_folded_options(deployment, gateway, console):
    console.goto(f"{gateway}/new?kind=watch")
    console.get_by_label("Name").fill("inbox")
    console.get_by_label("Watch", exact=True).fill("source")
    expect(console.get_by_label("Max time")).to_be_hidden()
    for title in ("Source", "Limits"):
        console.locator("summary", has_text=title).click()
    console.get_by_label("Max time").fill("2m")
    console.get_by_label("deleted").uncheck()
    console.get_by_role("button", name="Deploy").click()
    expect(console.locator("h1")).to_have_text("Deployed inbox")
    trigger = triggers.find_trigger(OPERATOR, "inbox")
    assert trigger.source.watch_paths == [str(deployment.source)]
    assert trigger.source.watch_events == ["created", "modified", "moved"]
    assert trigger.limits.max_session_seconds == 120


def test_a_pasted_script_is_dry_run_and_keeps_its_text(deployment, gateway, console):
    deployment.add_items("a")
    console.goto(f"{gateway}/new?kind=script")
    console.locator("[name='trigger.script']").fill(f"\n{COUNTER}")
    console.get_by_label("Script name").fill("count.py")
    console.get_by_role("button", name="Dry run").click()
    expect(console.locator("#trial")).to_contain_text("It found 1 event")
    console.get_by_label("Name", exact=True).fill("counter")
    console.get_by_role("button", name="Deploy").click()
    expect(console.locator("h1")).to_have_text("Deployed counter")
    assert deployment.get_trigger("counter")["detection_script"] == f"\n{COUNTER}"


def test_an_invalid_folded_option_is_shown_with_its_value(gateway, console):
    console.goto(f"{gateway}/new?kind=manual")
    console.get_by_label("Name").fill("mine")
    console.locator("summary", has_text="Queueing").click()
    console.get_by_label("Max attempts").fill('"><b>0')
    console.get_by_role("button", name="Deploy").click()
    expect(console.locator("#trial")).to_contain_text("Bad Max attempts")
    expect(console.get_by_label("Max attempts")).to_be_focused()
    expect(console.get_by_label("Max attempts")).to_have_value('"><b>0')


def test_the_console_shows_and_applies_a_proposed_delete(deployment, gateway, console):
    store_used_trigger(deployment)
    call_action(**DELETE)
    console.goto(f"{gateway}/approvals")
    expect(console.locator("main")).to_contain_text("its definition, state, polls and 1 event")
    console.get_by_role("button", name="Approve").click()
    expect(console.locator("main")).to_contain_text("Deleted watch.")
    assert triggers.list_triggers(OPERATOR) == []
