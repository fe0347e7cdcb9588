"""Each file of examples/agents, with a local server in place of its source."""

import json
import re
import shutil

import pytest
import requests

from bot0_dagster.execution import digest_builder
from bot0_dagster.sources.file_watch.watcher_pool import WatcherPool
from tests.support import senders
from tests.support.deployment import CHECKOUT
from tests.support.feeds import build_posts, build_rss
from tests.support.in_process import load_agent_file, poll_trigger, process_events
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until


@pytest.fixture
def load_example(deployment, server, model):
    deployment.write_env(**model.settings, GITHUB_TOKEN="a-token-value", GITHUB_HOOK_SECRET="a-hook-secret")

    def load_file(name):
        text = (CHECKOUT / "examples" / "agents" / f"{name}.md").read_text()
        return load_agent_file(
            deployment.write_file(f"agents/{name}.md", re.sub(r"https://[\w.]+", server.url, text))
        )

    return load_file


def poll_and_list_notifications(deployment, name):
    poll_trigger(name)
    process_events()
    return [row["body"] for row in deployment.run_sql("SELECT body FROM ctx0_notifications")]


def test_triage_issues(deployment, server, model, load_example):
    server.body = [{"number": 1, "title": "Old"}]
    load_example("triage-issues")
    server.body[:0] = [{"number": 3, "pull_request": {"url": "x"}}, {"number": 2, "title": "It crashes"}]
    labels = f"{server.url}/repos/acme/shop/issues/2/labels"
    model.script = [create_tool_call("http_request", url=labels, method="POST", body='{"labels": ["bug"]}')]
    poll_and_list_notifications(deployment, "triage-issues")
    assert deployment.list_statuses("triage-issues") == ["completed"]
    assert {request.headers["authorization"] for request in server.requests} == {"Bearer a-token-value"}
    assert server.requests[-1].body == b'{"labels": ["bug"]}'


def test_price_drop(deployment, server, load_example):
    server.body = b"<p class=price>$45.00</p>"
    load_example("price-drop")
    server.body = b"<p class=price>$39.90</p>"
    [message] = poll_and_list_notifications(deployment, "price-drop")
    assert "before: 45.00\nafter: 39.90" in message


def test_morning_digest(deployment, server, model, load_example):
    server.body = build_rss()
    load_example("morning-digest")
    server.routes = {
        "/feed.xml": (200, build_rss(*build_posts(1)), {}),
        "/atom.xml": (200, build_rss(*build_posts(2)), {}),
    }
    assert poll_and_list_notifications(deployment, "morning-digest") == []
    deployment.run_sql("UPDATE ctx0_trigger_events SET created_at = now() - interval '25 h'")
    digest_builder.enqueue_due_digests()
    assert poll_and_list_notifications(deployment, "morning-digest") == [model.text]
    assert re.findall(r"Post \d", model.prompts[0]) == ["Post 1", "Post 2"]


def test_invoices(deployment, model, load_example):
    (deployment.workspace / "invoices").mkdir()
    load_example("invoices")
    model.script = [
        create_tool_call("file_read", path="invoices/7.txt"),
        create_tool_call("file_append", path="invoices.csv", content="7,90"),
    ]
    (watchers := WatcherPool()).sync_watchers()
    deployment.write_file("invoices/7.txt", "Total: 90")
    wait_until(process_events)
    watchers.stop()
    assert "Total: 90" in model.results[0]
    assert (deployment.workspace / "output" / "invoices.csv").read_text() == "7,90"


def test_brand_mentions(deployment, server, model, load_example):
    server.body = {"data": []}
    load_example("brand-mentions")
    posts = [("ada", "My kettle leaks"), ("acme", "Sorry about the kettle"), ("bo", "Nice weather")]
    server.body = {"data": [{"id": user, "user": user, "text": text} for user, text in posts]}
    model.script = [create_tool_call("notify", message="A complaint")]
    assert poll_and_list_notifications(deployment, "brand-mentions") == ["A complaint"]
    assert [event["payload"]["user"] for event in deployment.list_events("brand-mentions")] == ["ada"]


def test_failed_deploy(deployment, gateway, load_example, monkeypatch):
    trigger = load_example("failed-deploy")
    deployment.write_file("bin/claude", "#!/bin/sh\n/bin/cat").chmod(0o755)
    for conclusion in ("success", "failure"):
        body = json.dumps(
            {"action": "completed", "workflow_run": {"name": "Deploy", "conclusion": conclusion}}
        )
        headers = senders.github("a-hook-secret", body.encode(), conclusion)
        requests.post(f"{gateway}/hooks/{trigger.hook_id}", body, headers=headers).raise_for_status()
    monkeypatch.setenv("PATH", str(deployment.workspace / "bin"))
    [outcome] = process_events()
    assert json.loads(outcome.result.output)["payload"]["workflow_run"]["conclusion"] == "failure"


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_dashboard_red(deployment, server, model, load_example):
    def serve_dashboard(color, time):
        clock = f"<p class=clock style='font-size: 40px'>{time}</p>"
        server.body = (
            f"<p>{time}</p><div id=services>{clock}<b style='background: {color}'>API</b></div>".encode()
        )

    serve_dashboard("green", "10:00")
    load_example("dashboard-red")
    serve_dashboard("green", "11:48")
    assert poll_trigger("dashboard-red").outcome == "quiet"
    serve_dashboard("red", "12:00")
    model.script = [create_tool_call("notify", message="API is red")]
    assert poll_and_list_notifications(deployment, "dashboard-red") == ["API is red"]
