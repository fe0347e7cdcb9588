"""Real responses against the OpenAPI schema. `ApiClient` validates each response that it receives."""

import pytest
import requests

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.state import State
from bot0_dagster.services import trigger_tool, triggers
from tests.support.api_client import ApiClient, fetch_openapi, parse_strict_json
from tests.support.composio import MAIL
from tests.support.in_process import build_fields, enqueue_events, load_agent_file, store_trigger
from tests.support.servers import create_tool_call

NON_FINITE_STATE = '{"b": NaN, "a": [Infinity, -Infinity, 1.10]}'


@pytest.fixture
def api(deployment, gateway):
    return ApiClient(gateway)


def call_agent_operations(api, deployment, agent):
    agent(
        create_tool_call("file_write", path="a", content="b"),
        create_tool_call("improvement_note", error="e", diagnosis="d", suggested_fix="f"),
        [create_tool_call("ask_user", question=question) for question in ("Which?", "When?")],
        paths=[str(deployment.source)],
    )
    deployment.run_sql("""UPDATE ctx0_trigger_events SET images = '{"after": "data:image/png;base64,"}'""")
    deployment.run_sql("UPDATE ctx0_sessions SET cost_usd = 0.0125")
    [event], [note] = api("GET", "/triggers/watch/events"), api("GET", "/notes")
    first, second = api("GET", "/approvals")
    api("GET", "/sessions")
    api("GET", f"/events/{event['id']}/images")
    api("POST", f"/events/{event['id']}/undo")
    api("POST", f"/notes/{note['id']}/resolve")
    api("POST", f"/approvals/{first['id']}/approve", answer="This.")
    api("POST", f"/approvals/{second['id']}/deny")
    api("POST", "/events/watch/cancel")
    api("POST", f"/events/{event['id']}/replay")
    api("POST", "/triggers/watch/test", payload=1)


def call_trigger_operations(api, deployment):
    api("POST", "/triggers", **build_fields("polled"), confirm=True)
    deployment.add_items("new")
    api("PATCH", "/triggers/polled", response_command="true")
    for action in ("dry-run", "poll", "run", "pause", "resume", "reset-state"):
        api("POST", f"/triggers/polled/{action}")
    for path in ("", "/polled", "/polled/why", "/polled/polls"):
        api("GET", f"/triggers{path}")
    api("DELETE", "/triggers/polled")
    api("POST", "/triggers", name="hook", type="webhook", webhook_scheme="token", notify=True, confirm=True)
    api("POST", "/triggers/hook/rotate")


def call_composio_operations(api, composio):
    api(
        "POST",
        "/triggers",
        name="mail",
        type="composio_native",
        composio_slug=MAIL,
        notify=True,
        confirm=True,
    )
    composio.instances.clear()
    for path in ("types", f"types/{MAIL}", "tools", "accounts"):
        api("GET", f"/native/{path}")
    api("POST", "/native/accounts", auth_config_id="ac_1")
    api("POST", "/native/subscribe")
    api("POST", "/native/sync")


def call_system_operations(api, deployment):
    deployment.write_agent("manual")
    for path in ("/users", "/tokens", "/network", "/next?cron=@daily", "/agent-files"):
        api("GET", path)
    api("PUT", "/users/guest", notify="")
    api("DELETE", f"/tokens/{api('POST', '/tokens', label='temporary')['id']}")
    api("POST", "/doctor")
    api.validate_response(requests.get(f"{api.gateway}/healthz"))


def test_every_operation_returns_a_result_that_matches_its_schema(deployment, api, agent, composio, model):
    deployment.write_env(**model.settings, **composio.settings)
    call_agent_operations(api, deployment, agent)
    call_trigger_operations(api, deployment)
    call_composio_operations(api, composio)
    call_system_operations(api, deployment)
    paths = fetch_openapi(api.gateway)["paths"]
    assert {
        item["operationId"] for methods in paths.values() for item in methods.values()
    } == api.operation_ids


@pytest.mark.parametrize(
    "request_fields",
    [
        {"action": "pause", "trigger": "watch"},
        {"action": "delete", "trigger": "watch"},
        {"action": "edit", "trigger": "watch", "response_command": "true"},
        {"action": "deploy", **build_fields("other"), "secret_inputs": {"key": "SHOP_KEY"}},
    ],
    ids=lambda fields: fields["action"],
)
def test_the_result_of_an_approved_proposal_matches_its_schema(deployment, api, request_fields):
    deployment.write_env(SHOP_KEY="a-secret-value")
    store_trigger()
    trigger_tool.call_tool(OPERATOR, request_fields)
    [proposal] = api("GET", "/approvals")
    assert "applied" in api("POST", f"/approvals/{proposal['id']}/approve")["result"]


@pytest.mark.parametrize(
    "keys",
    [
        "trigger: {type: manual}",
        "trigger: {type: schedule, every: 1h}",
        "trigger: {type: watch, paths: source}",
        "trigger: {type: webhook, scheme: github}",
        "trigger: {type: page, url: '{url}', every: 1h}",
    ],
)
def test_a_trigger_of_each_kind_matches_the_trigger_model(deployment, api, server, keys):
    server.body = b"<p>Text"
    load_agent_file(deployment.write_agent("mine", keys.replace("{url}", server.url)))
    assert api("GET", "/triggers/mine")["name"] == "mine"


def test_a_new_column_is_not_public(deployment, api):
    enqueue_events(store_trigger(), 1)
    tables = ("ctx0_triggers", "ctx0_trigger_events", "ctx0_daemons")
    for table in tables:
        deployment.run_sql(f"ALTER TABLE {table} ADD internal TEXT DEFAULT 'private'")
    try:
        for path in ("/triggers", "/triggers/watch", "/triggers/watch/events", "/network"):
            assert "internal" not in api.send_request("GET", path).text
    finally:
        for table in tables:
            deployment.run_sql(f"ALTER TABLE {table} DROP internal")


@pytest.fixture
def non_finite_state(deployment):
    triggers.set_state(store_trigger().id, State.parse(NON_FINITE_STATE, "The state"))


def test_the_api_returns_non_finite_numbers_as_strings(api, non_finite_state):
    response = api.send_request("GET", "/triggers/watch")
    assert '"state": {"b": "NaN", "a": ["Infinity", "-Infinity", 1.10]}' in response.text


def test_the_cli_prints_non_finite_numbers_as_strings(deployment, non_finite_state):
    state = parse_strict_json(deployment.run_command("pause", "watch", "--json"))["state"]
    assert state == {"b": "NaN", "a": ["Infinity", "-Infinity", 1.1]}


def test_a_stored_state_keeps_its_non_finite_numbers(deployment, api, non_finite_state):
    api("PATCH", "/triggers/watch", concurrency=2)
    assert deployment.get_trigger("watch")["state_text"] == NON_FINITE_STATE
