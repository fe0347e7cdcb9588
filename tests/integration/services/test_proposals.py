import pytest
import requests
from psycopg.types.json import Json

from bot0_dagster.common import exact_json
from bot0_dagster.db import signing
from bot0_dagster.db import users as user_rows
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, confirmations, deploy, triggers
from bot0_dagster.sources import registry
from bot0_dagster.system import sandbox
from tests.support.deployment import COUNTER, NEVER
from tests.support.in_process import deploy_pushed, deploy_script, poll_trigger, store_trigger
from tests.support.trigger_tool import DEPLOY, approve_request, call_action, submit_request


@pytest.fixture(autouse=True)
def write_script(deployment):
    deployment.write_file("count.py", COUNTER)


def test_an_approval_applies_what_was_shown_and_only_once(deployment):
    deployment.add_items("old")
    request = submit_request(**DEPLOY)
    deployment.write_file("count.py", "print('swapped')")
    deployment.add_items("meanwhile")
    assert "source/" in deployment.run_command("approvals")
    approve_request(request)
    poll_trigger()
    assert [event["payload"] for event in deployment.list_events("watch")] == [{"item": "meanwhile"}]
    with pytest.raises(Bot0Error, match="already approved"):
        approve_request(request)


def test_an_outdated_or_expired_request_changes_nothing(deployment):
    store_trigger()
    first, second = (submit_request("edit", trigger="watch", budget_usd=usd) for usd in (100, 200))
    call_action("edit", trigger="watch", description="Changed")
    with pytest.raises(Bot0Error, match="has changed since"):
        approve_request(first)
    deployment.run_sql("UPDATE ctx0_proposals SET expires_at = now()")
    with pytest.raises(Bot0Error, match="already expired"):
        approve_request(second)
    assert deployment.get_trigger("watch")["budget_usd"] == 5


@pytest.mark.parametrize("is_outdated", [False, True])
def test_a_request_from_a_release_without_an_option_applies_only_while_that_has_its_default(
    deployment, is_outdated
):
    trigger = store_trigger()
    request = submit_request("edit", trigger="watch", budget_usd=9)
    [row] = deployment.run_sql("SELECT plan FROM ctx0_proposals")
    old_fields = registry.get_default_fields() | trigger.to_fields()
    del old_fields["history"], row["plan"]["definition"]["history"], row["plan"]["filtered_count"]
    plan = row["plan"] | {"existing": exact_json.dumps([trigger.id, old_fields])}
    deployment.run_sql("UPDATE ctx0_proposals SET plan = %s", Json(plan))
    if is_outdated:
        deploy.apply_proposal(OPERATOR, deploy.propose_edit(OPERATOR, "watch", {"history": "low"}))
        with pytest.raises(Bot0Error, match="has changed since"):
            approve_request(request)
    else:
        assert approve_request(request).changed == ["budget_usd"]


@pytest.mark.parametrize(
    "change",
    [{"response_command": "rm -r ."}, {"permission_mode": "dangerously_auto"}, {"allow_hosts": ["*"]}],
)
def test_a_command_or_a_permission_needs_approval(change):
    before = store_trigger()
    assert submit_request("edit", trigger="watch", **change).arguments["changes"] == change
    assert triggers.find_trigger(OPERATOR, "watch").to_fields() == before.to_fields()


@pytest.mark.parametrize(
    "options",
    [{"notify": True}, {"response_prompt": "Look."}, {"response_prompt": "Look.", "allow_hosts": ["*"]}],
)
def test_a_prompt_needs_approval(options):
    store_trigger(**options)
    assert submit_request("edit", trigger="watch", response_prompt="Use bash.").status == "pending"


@pytest.mark.parametrize(
    "source",
    [
        {"type": "schedule", "cron_expression": "@daily"},
        {"type": "watch", "watch_paths": ["/srv/bot0-absent"]},
        {"type": "manual"},
    ],
    ids=lambda source: source["type"],
)
def test_a_trigger_without_a_dry_run_is_shown_and_stored_only_once_approved(source):
    options = source | {"response_prompt": "Look.", "history": "low", "confirm_tools": ["bash"]}
    request = submit_request(name="new", **options)
    assert request.arguments["changes"].items() >= options.items()
    assert triggers.list_triggers(OPERATOR) == []
    approve_request(request)
    assert triggers.find_trigger(OPERATOR, "new").to_fields().items() >= options.items()


@pytest.mark.parametrize("expression", ["`false`", ""])
def test_a_filter_edit_shows_the_filter_that_it_replaces(deployment, gateway, expression):
    deploy_pushed(type="webhook", webhook_scheme="token", payload_filter="trusted")
    request = submit_request("edit", trigger="watch", payload_filter=expression)
    page = requests.get(signing.build_approval_url(user_rows.get_current_user_id(OPERATOR), request.id)).text
    assert "replaces <code>&#34;trusted&#34;</code>" in page
    assert deployment.get_trigger("watch")["payload_filter"] == "trusted"


@pytest.mark.skipif(not sandbox.get_mechanism(), reason="This system cannot confine a script")
def test_an_unconfirmed_script_cannot_write_to_the_agents_directory(deployment):
    (deployment.workspace / "agents").mkdir()
    script = "import os; open(os.environ['TMPDIR'] + '/a', 'w'); open('agents/new.md', 'w')"
    deployment.write_file("count.py", script)
    for action in ("deploy", "dry_run"):
        with pytest.raises(Bot0Error, match=r"Permission denied: 'agents/new\.md'"):
            call_action(action, **DEPLOY)
    deployment.write_env(SHOP_KEY="s3cret-value")
    with pytest.raises(Bot0Error, match="Permission denied"):
        approve_request(submit_request(**DEPLOY, secret_inputs={"key": "SHOP_KEY"}))


def test_a_dry_run_gets_no_secret_before_it_is_approved(deployment, server):
    deployment.write_env(SHOP_KEY="s3cret-value")
    server.body = []
    fields = {"detector": {"kind": "api", "url": server.url, "headers": ["X-Key: ${SHOP_KEY}"]}}
    with pytest.raises(Bot0Error, match="a person must allow"):
        call_action("dry_run", **fields)
    request = submit_request(name="shop", cron_expression=NEVER, notify=True, **fields)
    assert request.reason == "its dry run would be given SHOP_KEY"
    assert server.requests == []
    deploy_request = approve_request(request).request
    assert server.requests
    assert triggers.list_triggers(OPERATOR) == []
    assert approve_request(deploy_request).applied


@pytest.mark.parametrize(
    ("options", "risk"),
    [
        ({"kind": "api", "body": {"delete": True}}, "would send a POST request"),
        ({"kind": "browser", "steps": ["click #buy"]}, "would click or type on the page"),
    ],
)
def test_a_dry_run_that_could_write_sends_nothing_before_it_is_approved(server, options, risk):
    fields = {"detector": {"url": server.url, **options}}
    with pytest.raises(Bot0Error, match=risk):
        call_action("dry_run", **fields)
    assert submit_request(name="a", cron_expression="@daily", notify=True, **fields).tool == "dry_run"
    assert server.requests == []


def test_a_reseed_that_is_approved_late_repeats_no_event(deployment):
    deploy_script()
    request = submit_request("edit", trigger="watch", reseed=True)
    assert "are forgotten" in request.arguments["state"]["is set"]
    deployment.add_items("meanwhile")
    poll_trigger()
    approve_request(request)
    assert poll_trigger().outcome == "quiet"


def test_the_model_is_not_shown_a_webhooks_secret():
    request = submit_request(name="hook", type="webhook", webhook_scheme="token", notify=True)
    assert "bot0 rotate hook" in confirmations.decide_proposal(OPERATOR, request, is_approved=True).secret


def test_the_model_is_not_shown_the_text_of_a_script():
    assert "source/" not in exact_json.dumps(confirmations.defer_proposal(OPERATOR, submit_request(**DEPLOY)))


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_second_decision_is_an_error(is_approved):
    request = submit_request(name="new", type="manual", notify=True)
    approvals.deny_request(OPERATOR, str(request.id))
    with pytest.raises(Bot0Error, match="already denied"):
        confirmations.decide_proposal(OPERATOR, request, is_approved)
