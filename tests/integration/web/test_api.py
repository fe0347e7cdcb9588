import pytest
import requests

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.notifications import sender
from bot0_dagster.services import approvals, notes, users
from tests.support.api_client import ApiClient
from tests.support.composio import MAIL
from tests.support.in_process import build_fields, enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


@pytest.fixture
def api(deployment, gateway):
    return ApiClient(gateway)


def get_status_code(gateway, token):
    return requests.get(f"{gateway}/api/triggers", headers={"Authorization": f"Bearer {token}"}).status_code


def test_a_token_is_stored_hashed_and_can_be_revoked(deployment, gateway):
    token = deployment.run_command("tokens", "create", "--label", "ci").strip()
    assert token not in str(deployment.run_sql("SELECT * FROM ctx0_api_tokens"))
    assert get_status_code(gateway, token) == 200
    deployment.run_command("tokens", "revoke", deployment.run_json("tokens")[-1]["id"])
    assert get_status_code(gateway, token) == 401


def test_a_wrong_or_missing_token_is_refused(api, gateway):
    assert get_status_code(gateway, api.token + "0") == 401
    assert get_status_code(gateway, "") == 401


def test_an_unconfirmed_deploy_only_reports_its_dry_run(deployment, api):
    deployment.add_items("history")
    proposal = api("POST", "/triggers", **build_fields())
    assert proposal["applied"] is False
    assert len(proposal["dry_run"]["events"]) == 1
    assert api("GET", "/triggers") == []


def test_the_lifecycle_of_a_trigger(deployment, api):
    deployment.add_items("history")
    assert api("POST", "/triggers", **build_fields(), confirm=True)["state"] == {"seen": 1}
    deployment.add_items("new")
    assert api("POST", "/triggers/watch/dry-run")["fired"]
    assert api("POST", "/triggers/watch/poll")["fired"]
    edit = api("PATCH", "/triggers/watch", concurrency=3, budget_usd=1.5)
    assert sorted(edit["changed"]) == ["budget_usd", "concurrency"]
    assert api("POST", "/triggers/watch/pause")["status"] == "paused"
    assert api("POST", "/events/watch/cancel") == {"cancelled": 1}
    [event] = api("GET", "/triggers/watch/events")
    assert api("POST", f"/events/{event['id']}/replay") == {"replayed": 1}
    assert api("POST", "/triggers/watch/resume")["status"] == "active"
    assert '"payload": [1]' in api("POST", "/triggers/watch/test", payload=[1])["output"]
    assert api("POST", "/triggers/watch/reset-state")["state"] == {}
    assert len(api("GET", "/sessions")) == 1
    assert len(api("GET", "/triggers/watch/polls")) == 2
    assert len(api("GET", "/network")) == 1
    assert api("DELETE", "/triggers/watch")["cancelled_events"] == 1
    assert api.send_request("GET", "/triggers/watch").status_code == 404


def test_an_unknown_field_is_named(api):
    assert "colour" in api.send_request("POST", "/triggers", name="a", colour="red").json()["error"]


def test_a_user_cannot_reach_the_records_of_another(deployment, gateway, agent):
    agent(
        create_tool_call("improvement_note", error="e", diagnosis="d", suggested_fix="f"),
        create_tool_call("ask_user", question="?"),
    )
    [approval], [note] = approvals.list_approvals(OPERATOR), notes.list_notes(OPERATOR)
    guest = ApiClient(gateway, "guest")
    for path in ("/triggers", "/sessions", "/approvals", "/notes"):
        assert guest("GET", path) == []
    for method, path in (
        ("GET", f"/triggers/{approval.trigger_id}"),
        ("DELETE", f"/triggers/{approval.trigger_id}"),
        ("GET", f"/sessions?target={approval.event_id}"),
        ("POST", f"/events/{approval.event_id}/cancel"),
        ("POST", f"/approvals/{approval.id}/deny"),
        ("POST", f"/notes/{note.id}/dismiss"),
    ):
        assert guest.send_request(method, path).status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/users", {}),
        ("GET", "/agent-files", {}),
        ("POST", "/doctor", {}),
        ("POST", "/native/subscribe", {}),
        ("POST", "/tokens", {"user": "local"}),
    ],
)
def test_an_operator_route_is_forbidden_to_other_users(deployment, gateway, method, path, body):
    assert ApiClient(gateway, "guest").send_request(method, path, **body).status_code == 403


def test_each_user_is_notified_at_their_own_targets(deployment, gateway, server):
    deployment.write_env(BOT0_NOTIFY=f"json://{server.address}/operator")
    deployment.run_command("users", "add", "guest", "--notify", f"json://{server.address}/guest")
    enqueue_events(store_trigger(notify=True), "for the operator")
    hook = ApiClient(gateway, "guest")(
        "POST", "/triggers", name="watch", type="webhook", webhook_scheme="token", notify=True, confirm=True
    )
    headers = {"Authorization": f"Bearer {hook['secret']}"}
    assert requests.post(hook["url"], json="for the guest", headers=headers).ok
    process_events()
    sender.deliver_outbox()
    messages = {request.path: request.body["message"] for request in server.requests}
    assert messages == {"/operator": "for the operator", "/guest": "for the guest"}
    assert [item["type"] for item in deployment.run_json("--user", "guest", "list")] == ["webhook"]


def test_a_native_trigger_uses_the_composio_account_of_its_user(gateway, composio):
    fields = {"name": "mail", "type": "composio_native", "composio_slug": MAIL, "notify": True}
    ApiClient(gateway, "guest")("POST", "/triggers", **fields, confirm=True)
    [instance] = composio.instances.values()
    assert instance["connected_account_id"] == f"ca_{users.find_user_id('guest')}"
