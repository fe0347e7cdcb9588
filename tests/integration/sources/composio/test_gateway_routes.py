"""Composio's webhooks and the proxy for scripts, through a real gateway."""

import json

import pytest
import requests

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.state import EMPTY_STATE
from bot0_dagster.services import trigger_tool
from bot0_dagster.services.dry_runs import run_dry_run
from tests.support.composio import MAIL, create_tool
from tests.support.composio_triggers import build_message, deploy_native, list_alert_titles, send_webhook
from tests.support.deployment import NEVER
from tests.support.in_process import (
    deploy_detector,
    deploy_script,
    poll_trigger,
    process_events,
    store_trigger,
)
from tests.support.servers import create_tool_call

pytestmark = pytest.mark.usefixtures("gateway", "composio")

READ_TOOL, WRITE_TOOL = "GMAIL_FETCH_EMAILS", "GMAIL_SEND_EMAIL"
# Sends the requests in source/calls, and fires each response.
PROXY_CALLS_SCRIPT = """\
import json, os, requests
open("source/token", "w").write(os.environ["SESSION_TOKEN"])
headers = {"Authorization": "Bearer " + os.environ["SESSION_TOKEN"]}
replies = [
    requests.request(method, os.environ["PROXY_URL"] + path, json=body, headers=headers)
    for method, path, body in json.load(open("source/calls"))
]
events = [{"type": "reply", "payload": [reply.status_code, reply.json()]} for reply in replies]
print(json.dumps({"fired": True, "events": events, "newState": {}}))
"""


def build_script(*slug_expressions):
    """A script that runs each tool, fails on an error status, and fires the replies."""
    return f"""\
import json, os, requests
events, headers = [], {{"Authorization": "Bearer " + os.environ["SESSION_TOKEN"]}}
for slug in [{", ".join(slug_expressions)}]:
    url = os.environ["PROXY_URL"] + "/api/proxy/composio/tools/execute/" + slug
    reply = requests.post(url, json={{}}, headers=headers)
    reply.raise_for_status()
    events.append({{"payload": reply.json()}})
print(json.dumps({{"fired": True, "events": events}}))
"""


def list_executed_slugs(composio):
    return [execution["slug"] for execution in composio.executed]


def test_each_payload_version_is_stored_once(deployment, composio, gateway):
    instance = composio.instances[deploy_native()]
    v2_ids = {"trigger_nano_id": instance["id"], "trigger_id": instance["uuid"], "connection_id": "c"}
    bodies = [
        {"trigger_name": MAIL, "trigger_id": instance["uuid"], "connection_id": "c", "payload": {"n": 1}},
        {"type": MAIL.lower(), "data": v2_ids | {"user_id": "u", "n": 2}},
        build_message(instance["id"], {"n": 3}),
    ]
    for index, body in enumerate(bodies * 2):
        assert send_webhook(gateway, body, delivery=f"msg_{index % 3}").ok
    events = deployment.list_events("watch")
    assert [event["payload"] for event in events] == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert {event["type"] for event in events} == {MAIL}


def test_a_webhook_with_a_wrong_signature_is_refused(deployment, gateway):
    assert send_webhook(gateway, build_message(deploy_native()), secret="wrong").status_code == 401
    assert deployment.list_events("watch") == []


@pytest.mark.parametrize("body", [build_message("ti_unknown"), {"type": "composio.something.new"}, [1]])
def test_a_webhook_for_no_trigger_is_ignored(deployment, gateway, body):
    deploy_native()
    assert send_webhook(gateway, body).json() == {"status": "ignored"}
    assert deployment.list_events("watch") == []


@pytest.mark.parametrize("event_type", ["trigger.disabled", "connected_account.expired"])
def test_a_lifecycle_event_creates_one_note_and_stores_no_token(deployment, gateway, event_type):
    instance_id = deploy_native()
    remote_id = instance_id if "trigger" in event_type else "ca_default"
    data = {"id": remote_id, "state": {"val": {"token": "an-oauth-token"}}}
    body = {"id": "1", "type": f"composio.{event_type}", "metadata": {}, "data": data}
    for _ in range(2):
        assert send_webhook(gateway, body).ok
    assert len(deployment.run_json("notes")) == 1
    assert list_alert_titles(deployment) == ["watch has stopped at Composio"]
    assert deployment.list_events("watch") == []
    assert "an-oauth-token" not in str(deployment.get_trigger("watch"))
    deployment.run_command("resume", "watch")
    assert deployment.get_trigger("watch")["status"] == "active"
    assert deployment.run_json("notes") == []


def test_a_read_only_tool_needs_no_approval_and_a_writing_tool_does(deployment, composio, model, gateway):
    deployment.write_env(**composio.settings, **model.settings)
    model.script = [
        create_tool_call("GMAIL_FETCH_EMAILS"),
        create_tool_call("GMAIL_SEND_EMAIL", to="a@example.com"),
    ]
    send_webhook(gateway, build_message(deploy_native(response_prompt="Reply.")))
    process_events()
    [request] = deployment.run_json("approvals")
    assert list_executed_slugs(composio) == [READ_TOOL]
    assert request["tool"] == WRITE_TOOL
    deployment.run_command("approve", request["id"])
    composio.result = {"successful": False, "error": "Mailbox full"}
    process_events()
    assert model.results == ['{"sent": true}', "ERROR: GMAIL_SEND_EMAIL failed: Mailbox full"]
    sent = {"arguments": {"to": "a@example.com"}, "user_id": "default", "connected_account_id": "ca_default"}
    assert composio.executed[1] == sent | {"slug": "GMAIL_SEND_EMAIL"}


def test_a_poll_token_allows_only_composio_as_its_user_and_ends_with_the_poll(deployment, composio, gateway):
    execute = "/api/proxy/composio/tools/execute/GMAIL_FETCH_EMAILS"
    forbidden = [
        *(["POST", path, {}] for path in ("/api/proxy/llm/chat", "/api/proxy/db/query", "/api/tokens")),
        *(["GET", path, None] for path in ("/api/triggers", "/api/proxy/composio/webhook_subscriptions")),
        ["DELETE", "/api/proxy/composio/trigger_instances/manage/ti_1", None],
    ]
    others = [
        ["POST", execute, {"arguments": {"a": 1}, "user_id": "someone-else"}],
        ["GET", "/api/proxy/composio/connected_accounts?user_ids=someone-else", None],
        ["POST", execute, {"connected_account_id": "ca_someone-else"}],
    ]
    deployment.write_file("source/calls", json.dumps(forbidden + others))
    store_trigger(script=PROXY_CALLS_SCRIPT)
    log = poll_trigger().log
    *refused, executed, accounts, foreign = (event["payload"] for event in deployment.list_events("watch"))
    assert [status for status, _ in [*refused, foreign]] == [403] * 6 + [400]
    assert composio.executed == [{"arguments": {"a": 1}, "user_id": "default", "slug": "GMAIL_FETCH_EMAILS"}]
    assert executed[1]["sent"] is True
    assert executed[1]["data"] == {"sent": True}
    assert accounts[1]["items"][0]["id"] == "ca_default"
    assert "Proxy: POST /api/proxy/llm/chat" in log
    headers = {"Authorization": f"Bearer {(deployment.source / 'token').read_text()}"}
    assert requests.post(gateway + execute, headers=headers).status_code == 401


@pytest.mark.parametrize("slug", [WRITE_TOOL, WRITE_TOOL.lower()])
def test_a_poll_cannot_run_a_writing_tool_that_the_trigger_does_not_name(deployment, composio, slug):
    deployment.write_file("source/slug", slug)
    store_trigger(script=build_script("open('source/slug').read()"))
    result = poll_trigger()
    assert composio.executed == []
    assert result.outcome == "failed"
    assert f"does not tag {WRITE_TOOL} as read-only" in result.summary


def test_a_poll_runs_a_read_only_tool_that_the_trigger_does_not_name(deployment, composio):
    deployment.write_file("source/slug", READ_TOOL)
    store_trigger(script=build_script("open('source/slug').read()"))
    poll_trigger()
    assert list_executed_slugs(composio) == [READ_TOOL]


@pytest.mark.parametrize(
    ("expression", "inputs"), [(repr(WRITE_TOOL), {}), ("os.environ['TRIGGER_TOOL']", {"tool": WRITE_TOOL})]
)
def test_a_named_writing_tool_runs_in_a_poll_and_not_in_the_deploy(deployment, composio, expression, inputs):
    deploy_script(script=build_script(repr(READ_TOOL), expression), inputs=inputs)
    assert list_executed_slugs(composio) == [READ_TOOL, READ_TOOL]
    poll_trigger()
    assert list_executed_slugs(composio)[2:] == [READ_TOOL, WRITE_TOOL]


def test_the_dry_run_command_reports_the_tool_that_it_did_not_run(deployment, composio):
    store_trigger(script=build_script(repr(WRITE_TOOL)))
    assert f"{WRITE_TOOL} as read-only, so the dry run returned empty data" in deployment.run_command(
        "dry-run", "watch"
    )
    assert composio.executed == []


@pytest.mark.parametrize(
    "source",
    [{"detection_script_path": "send.py"}, {"detector": {"kind": "api", "url": f"composio:{WRITE_TOOL}"}}],
    ids=["script", "detector"],
)
def test_a_dry_run_that_a_model_requests_does_not_write(deployment, composio, source):
    deployment.write_file("send.py", build_script(repr(WRITE_TOOL)))
    assert (
        "the dry run returned empty data"
        in trigger_tool.call_tool(OPERATOR, {"action": "dry_run", **source}).log
    )
    trigger_tool.call_tool(
        OPERATOR, {"action": "deploy", "name": "a", "cron_expression": NEVER, "notify": True, **source}
    )
    assert composio.executed == []


def test_a_script_that_fails_on_the_simulated_reply_is_told_why(deployment):
    trigger = store_trigger(
        script=build_script(repr(WRITE_TOOL)).replace("reply.json()", "reply.json()['sent']")
    )
    with pytest.raises(Bot0Error, match=r"KeyError.*the dry run returned empty data"):
        run_dry_run(OPERATOR, trigger, EMPTY_STATE, None, sandbox_policy=SandboxPolicy.CONFIRMED)


def test_a_detector_on_an_untagged_tool_is_seeded_by_its_first_poll(deployment, composio):
    composio.tools.append(create_tool("GMAIL_LIST_DRAFTS"))
    composio.result["data"] = {"drafts": [{"id": "old"}]}
    deploy_detector("api", "composio:gmail_list_drafts", items="drafts")
    assert composio.executed == []
    poll_trigger()
    composio.result["data"]["drafts"].append({"id": "new"})
    poll_trigger()
    assert [event["payload"] for event in deployment.list_events("watch")] == [{"id": "new"}]


def test_the_version_that_a_script_requests_is_the_one_that_is_checked(deployment, composio):
    store_trigger(
        script=build_script("'slack_list_channels'").replace("json={}", "json={'version': '20250101_00'}")
    )
    poll_trigger()
    assert composio.requests[0].query == {"version": "20250101_00"}


@pytest.mark.parametrize(
    ("message", "expected_class"),
    [("The token has expired", "auth"), ("Rate limit exceeded", "transient"), ("No such mailbox", "source")],
)
def test_a_failed_tool_fails_the_poll_with_the_class_of_its_cause(composio, message, expected_class):
    store_trigger(script=build_script(repr(READ_TOOL)))
    composio.result = {"successful": False, "error": message}
    assert poll_trigger().error_class == expected_class
