"""The console, in real Chromium."""

import re

import pytest
import requests
from playwright.sync_api import expect

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, trigger_tool, triggers, users
from tests.support.feeds import build_posts, build_rss
from tests.support.in_process import (
    deploy_detector,
    deploy_script,
    poll_trigger,
    process_events,
)
from tests.support.servers import create_tool_call

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"


@pytest.fixture
def console(deployment, gateway, tab):
    tab.goto(users.build_login_url(OPERATOR))
    return tab


def click_button(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def test_a_feed_from_the_form_gets_a_page_that_refreshes(deployment, server, console):
    server.body = build_rss(*build_posts(1, 2))
    console.get_by_text("Watch a feed or a page").click()
    console.get_by_label("Feed").fill(server.url)
    console.get_by_label("Name").fill("news")
    expect(console.locator("#trial")).to_contain_text("It found 2 events", timeout=20_000)
    assert triggers.list_triggers(OPERATOR) == []
    click_button(console, "Deploy")
    console.get_by_text("Go to its page").click()
    expect(console.locator("main")).to_contain_text("Every 15 minutes")
    console.get_by_text("State", exact=True).click()
    server.body = build_rss(*build_posts(3, 1, 2))
    poll_trigger("news")
    expect(console.locator(".timeline")).to_contain_text("Post 3", timeout=10_000)
    expect(console.locator("#state")).to_have_attribute("open", "")


def test_the_webhook_form_keeps_its_input_after_an_error(deployment, gateway, console):
    console.goto(f"{gateway}/new?kind=webhook")
    console.get_by_label("Name").fill("Not A Name")
    console.get_by_label("Scheme").select_option("token")
    click_button(console, "Deploy")
    expect(console.locator("#trial")).to_contain_text("Bad name")
    console.get_by_label("Name").fill("hook")
    click_button(console, "Deploy")
    url, secret = console.locator("dd").all_inner_texts()
    assert requests.post(url, json={}, headers={"Authorization": f"Bearer {secret}"}).json() == {
        "status": "stored"
    }


def test_the_actions_of_a_trigger_work_by_keyboard_and_mouse(deployment, console):
    deploy_script(response_command="false")
    deployment.add_items("a")
    console.reload()
    console.get_by_role("link", name="watch", exact=True).press("Enter")
    click_button(console, "Dry run")
    expect(console.locator("main")).to_contain_text("would fire 1 event")
    console.go_back()
    click_button(console, "Poll now")
    process_events()
    expect(console.locator("main")).to_contain_text("A note from bot0", timeout=10_000)
    click_button(console, "Dismiss")
    click_button(console, "Replay")
    assert deployment.list_statuses("watch") == ["pending"]
    console.get_by_role("button", name="Pause").press("Enter")
    expect(console.locator(".findings")).to_contain_text("It is paused")
    click_button(console, "Resume")
    click_button(console, "Delete")
    console.on("dialog", lambda dialog: dialog.accept())
    click_button(console, "Reset")
    assert deployment.get_trigger("watch")["state"] == {}
    click_button(console, "Delete")
    expect(console.locator("main")).to_contain_text("Nothing is being watched yet")


def test_pages_escape_untrusted_text_and_fit_a_narrow_viewport(deployment, gateway, server, model, console):
    deployment.write_env(**model.settings)
    model.text, model.script = MARKUP, [create_tool_call("memory_save", section="s", content=MARKUP)]
    server.body = b"<p>Before"
    deploy_detector("page", server.url, fields={"response_prompt": "Look.", "description": MARKUP})
    server.body = f"<p>{MARKUP.replace('<', '&lt;')}{'x' * 300}".encode()
    poll_trigger()
    process_events()
    console.set_viewport_size({"width": 360, "height": 700})
    for path in (
        "/",
        "/approvals",
        "/daemons",
        "/new",
        "/triggers/watch",
        f"/events/{deployment.list_events('watch')[0]['id']}",
    ):
        assert console.goto(gateway + path).ok
        assert console.evaluate("document.documentElement.scrollWidth") == 360
        assert console.locator("#injected").count() == 0
    expect(console.locator(".diff .bad")).to_have_text("- Before")
    expect(console.locator(".prose")).to_have_text(MARKUP)
    expect(console.locator("main")).to_contain_text("Calls memory_save")
    expect(console.locator("main")).to_contain_text("2,000 tokens in, 200 out")


def test_the_inbox_edits_a_call_and_confirms_a_deploy(deployment, gateway, agent, console):
    agent(
        create_tool_call("file_write", path="a", content="draft"),
        permission_mode="ask",
        paths=[str(deployment.source)],
    )
    console.goto(f"{gateway}/approvals")
    console.get_by_text("Change the arguments").click()
    console.get_by_label("Arguments, as JSON").fill('{"path": "a", "content": "final"}')
    click_button(console, "Approve")
    process_events()
    assert (deployment.source / "a").read_text() == "final"
    trigger_tool.call_tool(
        OPERATOR,
        {"action": "deploy", "name": "hook", "type": "webhook", "webhook_scheme": "token", "notify": True},
    )
    console.mouse.move(0, 0)
    expect(console.locator("main")).to_contain_text("A model asks to deploy hook", timeout=10_000)
    click_button(console, "Approve")
    expect(console.locator("main")).to_contain_text("shown only this once")


def test_an_approval_link_decides_only_its_request_and_only_on_submit(deployment, gateway, agent, tab):
    agent(create_tool_call("ask_user", question="Which?", kind="choice", options=["Tea", "Milk"]))
    [link] = re.findall(r"http\S+", deployment.run_sql("SELECT body FROM ctx0_notifications")[0]["body"])
    tab.goto(link)
    assert len(approvals.list_approvals(OPERATOR)) == 1
    assert tab.request.get(f"{gateway}/approvals").status == 401
    assert tab.request.get(link.replace("/decide/", "/login/")).status == 403
    tab.get_by_label("Milk").check()
    click_button(tab, "Answer")
    expect(tab.locator("h1")).to_have_text("This request is approved")
    assert approvals.list_approvals(OPERATOR, include_decided=True)[0].answer == "Milk"
    assert requests.post(link, data={"verb": "deny"}).status_code == 400
    assert requests.get(link[:-3] + "abc").status_code == 403


def test_the_event_page_undoes_file_changes(deployment, agent, console, gateway):
    ledger, notes = (
        deployment.write_file("source/ledger.csv", "a,1\n"),
        deployment.write_file("source/notes.txt", "old"),
    )
    agent(
        [create_tool_call("file_write", path=path.name, content="") for path in (ledger, notes)],
        paths=[str(deployment.source)],
    )
    console.goto(f"{gateway}/events/{deployment.list_events('watch')[0]['id']}")
    console.get_by_text("Undo file changes").click()
    expect(console.locator("main")).to_contain_text(f"Will restore {notes}")
    notes.write_text("edited meanwhile")
    click_button(console, "Undo")
    expect(console.locator("main")).to_contain_text("The files changed while you were deciding")
    console.go_back()
    console.reload()
    click_button(console, "Undo")
    expect(console.locator("main")).not_to_contain_text("ledger.csv")
    assert ledger.read_text() == "a,1\n"
    assert notes.read_text() == "edited meanwhile"
    console.get_by_text("Also restore files that have changed since").click()
    click_button(console, "Undo")
    expect(console.locator("main")).to_contain_text("Nothing is left to undo")
    assert notes.read_text() == "old"
