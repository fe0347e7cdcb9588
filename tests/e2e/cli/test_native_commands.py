"""The `bot0 native` commands, against a loopback Composio."""

import shutil

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import composio as composio_service
from bot0_dagster.services import triggers
from tests.support.composio import MAIL
from tests.support.composio_triggers import build_message, deploy_native, list_alert_titles, send_webhook

pytestmark = pytest.mark.usefixtures("composio")

# It never checks the response's status.
UNCHECKED_STATUS_SCRIPT = """\
const url = `${process.env.PROXY_URL}/api/proxy/composio/tools/execute/INSTAGRAM_GET_COMMENTS`;
const reply = await fetch(url, {
  method: "POST", headers: { Authorization: `Bearer ${process.env.SESSION_TOKEN}` }, body: "{}" });
const comments = (await reply.json()).comments ?? [];
const events = comments.map((comment) => ({ type: "comment", id: comment, payload: comment }));
console.log(JSON.stringify({ fired: events.length > 0, events, newState: { count: comments.length } }));
"""


def test_the_catalogue_commands(deployment):
    assert len(deployment.run_json("native", "types", "Gmail")) == 120
    assert "can poll" in deployment.run_command("native", "types", "instagram")
    assert '"interval"' in deployment.run_command("native", "type", MAIL.lower())
    assert [tool["slug"] for tool in deployment.run_json("native", "tools", "send")] == ["GMAIL_SEND_EMAIL"]


def test_accounts_are_listed_without_their_tokens(deployment):
    output = deployment.run_command("native", "accounts", "--json")
    assert "ca_default" in output
    assert "an-oauth-token" not in output


def test_the_accounts_table_has_each_toolkit(deployment):
    assert deployment.run_command("native", "accounts").split()[3:] == ["ca_default", "gmail", "ACTIVE"]


def test_connect_prints_the_link(deployment):
    assert "https://connect.example/1" in deployment.run_command("native", "connect", "ac_1")


def test_create_deploys_an_instance_and_subscribes(deployment, composio):
    options = ["--slug", MAIL.lower(), "--config", '{"interval": 2}', "--notify"]
    result = deployment.run_json("native", "create", "watch", *options)
    [subscription] = composio.subscriptions
    assert composio.instances[result["composio_trigger_id"]]["trigger_config"] == {"interval": 2}
    assert subscription["webhook_url"] == "https://bot0.example/hooks/composio"
    assert len(subscription["enabled_events"]) == 3


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--slug", "NOPE"], "no trigger type NOPE"),
        (["--slug", MAIL, "--config", '{"interval": "2"}'], "interval: '2' is not of type 'number'"),
        (["--slug", MAIL, "--config", '{"lable": "a"}'], "no setting 'lable'"),
        (["--slug", MAIL, "--account", "ca_of_another"], "not an account of yours"),
    ],
)
def test_an_invalid_trigger_is_refused_before_anything_is_created(
    deployment, composio, options, expected_error
):
    assert expected_error in deployment.get_error("native", "create", "watch", "--notify", *options)
    assert composio.instances == {}
    assert deployment.run_json("list") == []


def test_another_apps_subscription_is_not_replaced_by_default(deployment, composio):
    composio.subscriptions = original = [
        {"id": "ws_0", "webhook_url": "https://other.example", "enabled_events": ["x"]}
    ]
    assert "may be another app" in deployment.run_command(
        "native", "create", "watch", "--slug", MAIL, "--notify"
    )
    assert composio.subscriptions == original
    deployment.run_command("native", "subscribe", "--replace")
    deployment.write_env(**composio.settings | {"BOT0_PUBLIC_URL": "https://moved.example"})
    assert deployment.run_json("native", "subscribe")["url"] == composio.subscriptions[0]["webhook_url"]


def test_two_triggers_share_an_instance(deployment, composio, gateway):
    [instance_id] = {deploy_native("one"), deploy_native("two")}
    deployment.run_command("pause", "one")
    send_webhook(gateway, build_message(instance_id))
    assert deployment.list_statuses("one") == ["held"]
    assert deployment.list_statuses("two") == ["pending"]
    assert not composio.instances[instance_id]["disabled_at"]
    deployment.run_command("pause", "two")
    assert composio.instances[instance_id]["disabled_at"]
    deployment.run_command("resume", "two")
    deployment.run_command("delete", "one", "--yes")
    assert not composio.instances[instance_id]["disabled_at"]
    new_id = deployment.run_json("edit", "two", "--config", '{"label": "work"}')["composio_trigger_id"]
    assert new_id != instance_id
    assert list(composio.instances) == [new_id]
    deployment.run_command("delete", "two", "--yes")
    assert composio.instances == {}


def test_sync_reports_drift_and_completes_a_delete_that_an_outage_interrupted(deployment, composio):
    names = ("missing", "disabled", "changed", "deleted")
    ids = {name: deploy_native(name, composio_config={"label": name}) for name in names}
    composio.replies = [(503, {"message": "down"}, {"Retry-After": "60"})]
    assert "try again later" in deployment.run_json("delete", "deleted", "--yes")["warnings"][0]
    del composio.instances[ids["missing"]]
    composio.instances[ids["disabled"]]["disabled_at"] = "2027-01-01"
    composio.instances[ids["changed"]]["trigger_config"] = {"label": "another"}
    previous_sync_time = deployment.get_trigger("changed")["synced_at"]
    for _ in range(2):
        drifts = deployment.run_json("native", "sync")
        assert sorted(drift["trigger"] for drift in drifts) == ["changed", "disabled", "missing"]
    assert len(list_alert_titles(deployment)) == 3
    assert ids["deleted"] not in composio.instances
    assert deployment.get_trigger("changed")["synced_at"] > previous_sync_time
    deployment.run_command("resume", "missing")
    composio.instances[ids["disabled"]]["disabled_at"] = None
    assert [drift.trigger for drift in composio_service.reconcile_instances()] == ["changed"]
    assert {row["status"] for row in deployment.run_json("list")} == {"active"}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_without_a_gateway_a_script_reaches_the_proxy_and_a_tool_failure_fails_its_poll(
    new_deployment, composio
):
    deployment = new_deployment
    deployment.write_env(**composio.settings)
    composio.result = {"successful": True, "data": {"comments": ["old"]}}
    deployment.run_command(
        "deploy",
        "watch",
        "--script",
        deployment.write_file("a.mjs", UNCHECKED_STATUS_SCRIPT),
        "--cron",
        "@yearly",
        "--notify",
        "-y",
    )
    composio.result = {"successful": False, "error": "The token has expired"}
    assert "(auth)" in deployment.get_error("poll", "watch")
    assert "has expired" in deployment.run_command("logs", "watch", "--polls")
    assert deployment.run_json("get", "watch")["state"] == {"count": 1}
    composio.result = {"successful": True, "data": {"comments": ["old", "new"]}}
    deployment.run_command("poll", "watch")
    assert [event["payload"] for event in deployment.run_json("events", "watch")] == ["new"]


@pytest.mark.parametrize(
    "command",
    [
        ["webhook", "hook", "--scheme", "token", "--prompt", "Go.", "--toolkit", "gmial"],
        ["native", "types", "gmial"],
    ],
    ids=["deploy", "types"],
)
def test_an_unknown_toolkit_is_an_error_with_the_nearest_slug(deployment, command):
    assert deployment.get_error(*command).endswith("toolkit 'gmial'. Did you mean gmail?")
    assert triggers.list_triggers(OPERATOR) == []
