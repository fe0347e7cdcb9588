"""Routing, authentication, deduplication and filtering of webhook deliveries, through a real gateway."""

import http.client
import uuid

import pytest
import requests

from bot0_dagster.common import limits
from tests.support.hooks import deploy_hook, post_delivery
from tests.support.in_process import process_events
from tests.support.senders import SENDERS

pytestmark = pytest.mark.usefixtures("deployment", "gateway")

OLD_SECRET, NEW_SECRET = "whsec_b2xkLXNlY3JldA==", "whsec_bmV3LXNlY3JldA=="
FIRST, SECOND = ({"id": name, "event_id": name, "type": "issues"} for name in "ab")


@pytest.fixture(params=SENDERS)
def scheme(request):
    return request.param


@pytest.fixture
def url(deployment, scheme):
    """The URL of a hook with `scheme` and two secrets."""
    deployment.write_env(OLD=OLD_SECRET, NEW=NEW_SECRET)
    return deploy_hook(scheme=scheme, webhook_secret_env=["NEW", "OLD"]).url


def test_a_wrong_or_missing_signature_is_refused(deployment, url, scheme):
    assert post_delivery(url, "whsec_d3Jvbmc=", FIRST, scheme).status_code == 401
    assert requests.post(url, json=FIRST).status_code == 401
    assert deployment.list_events("watch") == []
    assert deployment.get_trigger("watch")["last_refused_at"]


def test_either_secret_is_accepted_and_a_redelivery_is_a_duplicate(deployment, url, scheme):
    assert post_delivery(url, OLD_SECRET, FIRST, scheme, "a").json() == {"status": "stored"}
    assert post_delivery(url, NEW_SECRET, FIRST, scheme, "a").json() == {"status": "duplicate"}
    assert post_delivery(url, NEW_SECRET, SECOND, scheme, "b").json() == {"status": "stored"}
    events = deployment.list_events("watch")
    assert [event["payload"] for event in events] == [FIRST, SECOND]
    assert {event["type"] for event in events} == {"issues"}


def test_a_signed_slack_challenge_is_echoed_and_creates_no_event(deployment):
    deployment.write_env(SECRET=OLD_SECRET)
    url = deploy_hook(scheme="slack", webhook_secret_env=["SECRET"]).url
    challenge = {"type": "url_verification", "challenge": "abc"}
    assert post_delivery(url, OLD_SECRET, challenge, "slack").json() == {"challenge": "abc"}
    assert post_delivery(url, NEW_SECRET, challenge, "slack").status_code == 401
    assert deployment.list_events("watch") == []


def test_a_github_ping_creates_no_event(deployment):
    hook = deploy_hook(scheme="github")
    assert post_delivery(hook.url, hook.secret, scheme="github", headers={"X-GitHub-Event": "ping"}).ok
    assert deployment.list_events("watch") == []


def test_a_filter_drops_and_counts(deployment):
    hook = deploy_hook(payload_filter="action == 'opened' && (total > `9.5` || contains(title, 'bug'))")
    payloads = [{"total": 9.75}, {"title": "a bug"}, {"title": "fine"}, {}, {"title": 7}]
    responses = [post_delivery(hook.url, hook.secret, {"action": "opened"} | payload) for payload in payloads]
    statuses = [response.json()["status"] for response in responses]
    assert statuses == ["stored", "stored", "filtered", "filtered", "stored"]
    assert deployment.list_events("watch")[-1]["note"].startswith("the filter failed")
    assert "2 filtered, 0 duplicate" in deployment.run_command("get", "watch")


def test_an_oversized_body_is_refused(deployment):
    hook = deploy_hook()
    connection = http.client.HTTPConnection("127.0.0.1", deployment.port, timeout=10)
    connection.request("POST", f"/hooks/{hook.id}", headers={"Content-Length": str(10**10)})
    assert connection.getresponse().status == 413
    assert requests.post(hook.url, (b"x" * limits.MB for _ in range(27))).status_code == 413
    assert deployment.list_events("watch") == []


@pytest.mark.parametrize("depth", [101, 1_000_000])
def test_deeply_nested_json_is_refused(deployment, depth):
    hook = deploy_hook()
    response = post_delivery(hook.url, hook.secret, b"[" * depth + b"1" + b"]" * depth)
    assert "nested deeper" in response.json()["error"]
    assert deployment.list_events("watch") == []


def test_a_body_just_under_the_limit_is_stored(deployment):
    hook = deploy_hook()
    assert post_delivery(hook.url, hook.secret, {"text": "x" * 25_000_000}).ok
    assert len(deployment.list_events("watch")[0]["payload"]["text"]) == 25_000_000


@pytest.mark.parametrize(
    "variables", [{}, {"SECRET": ""}, {"SECRET": "' '"}], ids=["unset", "empty", "blank"]
)
def test_a_hook_without_a_secret_refuses_every_delivery(deployment, variables):
    deployment.write_env(**variables)
    hook = deploy_hook(scheme="github", webhook_secret_env=["SECRET"])
    assert "secret is not set" in str(hook.warnings)
    assert post_delivery(hook.url, " ", scheme="github").status_code == 503


def test_an_empty_token_does_not_match_an_unset_secret(deployment):
    hook = deployment.run_json("webhook", "watch", "--scheme", "token", "--secret-env", "UNSET", "--notify")
    assert requests.post(hook["url"], headers={"Authorization": "Bearer "}).status_code == 503


def test_the_composio_hook_without_a_secret_refuses_every_delivery(gateway):
    assert requests.post(f"{gateway}/hooks/composio").status_code == 503


def test_without_a_public_url_the_deploy_suggests_polling():
    assert "`bot0 deploy`" in str(deploy_hook().warnings)


@pytest.mark.parametrize("name", ["watch", uuid.UUID(int=1)], ids=["trigger name", "unknown id"])
def test_an_unknown_hook_is_not_found(gateway, name):
    deploy_hook()
    assert requests.post(f"{gateway}/hooks/{name}").status_code == 404


def test_a_hook_id_is_a_second_path_to_the_same_trigger(deployment, gateway):
    hook, hook_id = deploy_hook(), uuid.uuid4()
    deployment.run_sql("UPDATE ctx0_triggers SET hook_id = %s", hook_id)
    alias_url = deploy_hook().url
    assert alias_url == f"{gateway}/hooks/{hook_id}"
    assert post_delivery(alias_url, hook.secret, delivery_id="a").json() == {"status": "stored"}
    assert post_delivery(hook.url, hook.secret, delivery_id="a").json() == {"status": "duplicate"}


def test_a_hook_id_does_not_capture_the_deliveries_of_a_trigger_with_that_id(deployment):
    hook = deploy_hook()
    deploy_hook("other")
    deployment.run_sql("UPDATE ctx0_triggers SET hook_id = %s WHERE name = 'other'", hook.id)
    assert post_delivery(hook.url, hook.secret).ok
    assert deployment.list_statuses("watch") == ["pending"]


def test_a_generated_secret_is_shown_once(deployment):
    deployment.write_env(BOT0_PUBLIC_URL="https://bot0.example/")
    created = deployment.run_json("webhook", "watch", "--scheme", "standard", "--command", "cat")
    redeployed = deploy_hook(scheme="standard")
    assert created["url"] == f"https://bot0.example/hooks/{created['id']}"
    assert redeployed.url == created["url"]
    assert redeployed.secret is None
    assert created["secret"] not in deployment.run_command("get", "watch", "--json")


def test_after_a_rotation_the_previous_secret_is_valid_until_it_expires(deployment):
    hook = deploy_hook(scheme="standard")
    new_secret = deployment.run_command("rotate", "watch").strip()
    assert post_delivery(hook.url, hook.secret, scheme="standard").ok
    assert post_delivery(hook.url, new_secret, scheme="standard").ok
    deployment.run_sql("UPDATE ctx0_triggers SET previous_secret_expires_at = now()")
    assert not post_delivery(hook.url, hook.secret, scheme="standard").ok
    assert post_delivery(hook.url, new_secret, scheme="standard").ok


def test_a_generated_secret_is_revoked_when_a_variable_replaces_it(deployment):
    deployment.write_env(SECRET=NEW_SECRET)
    hook = deploy_hook()
    deploy_hook(webhook_secret_env=["SECRET"])
    assert post_delivery(hook.url, hook.secret).status_code == 401


def test_events_are_held_while_the_trigger_is_paused(deployment):
    hook = deploy_hook()
    deployment.run_command("pause", "watch")
    assert post_delivery(hook.url, hook.secret).ok
    assert process_events() == []
    assert deployment.list_statuses("watch") == ["held"]
    deployment.run_command("resume", "watch")
    assert len(process_events()) == 1
