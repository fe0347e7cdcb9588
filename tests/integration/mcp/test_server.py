"""The `trigger` tool over HTTP, through the official MCP client."""

import asyncio

import pytest
import requests

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, triggers, users
from tests.support.deployment import COUNTER
from tests.support.in_process import store_trigger
from tests.support.trigger_tool import (
    DELETE,
    DEPLOY,
    INITIAL_SNAPSHOT,
    build_elicitation_callback,
    build_http_transport,
    connect_client,
    store_used_trigger,
    take_snapshot,
)


@pytest.fixture
def call_over_http(deployment, gateway):
    deployment.write_file("count.py", COUNTER)

    async def call_tool(arguments, user=None, **client_options):
        async with connect_client(build_http_transport(gateway, user), **client_options) as call:
            return await call(**arguments)

    return lambda *arguments, **options: asyncio.run(call_tool(*arguments, **options))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_deploy_is_denied_deferred_or_applied_as_the_person_responds(call_over_http, mode):
    options = {
        "elicitation_callback": build_elicitation_callback("decline", "cancel", "accept"),
        "mode": mode,
    }
    arguments = {"action": "deploy", **DEPLOY}
    assert call_over_http(arguments, **options)["message"] == "The person said no."
    approval_id = call_over_http(arguments, **options)["approval_id"]
    assert triggers.list_triggers(OPERATOR) == []
    assert [str(request.id) for request in approvals.list_approvals(OPERATOR)] == [approval_id]
    assert call_over_http(arguments, **options)["applied"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_client_asks_before_a_delete(deployment, call_over_http, mode):
    store_used_trigger(deployment)
    callback = build_elicitation_callback("decline", "accept")
    call_over_http(DELETE, elicitation_callback=callback, mode=mode)
    assert take_snapshot(deployment) == INITIAL_SNAPSHOT
    assert call_over_http(DELETE, elicitation_callback=callback, mode=mode)["message"] == "Deleted watch."
    assert "deletes: its definition, state, polls and 1 event" in callback.questions[0]
    assert triggers.list_triggers(OPERATOR) == []


def test_without_elicitation_a_delete_waits_for_the_approve_command(deployment, call_over_http):
    store_used_trigger(deployment)
    approval_id = call_over_http(DELETE)["approval_id"]
    assert "watch  delete  asks because it cannot be undone" in deployment.run_command("approvals")
    [notification] = deployment.run_sql("SELECT title FROM ctx0_notifications")
    assert notification["title"].startswith("A model asks to delete")
    assert deployment.run_command("approve", approval_id).endswith("Deleted watch.\n")
    assert triggers.list_triggers(OPERATOR) == []


def test_a_request_without_a_token_is_rejected(gateway):
    assert requests.post(f"{gateway}/mcp", json={}).status_code == 401


def test_users_are_isolated(deployment, call_over_http):
    store_trigger()
    users.save_user(OPERATOR, "guest")
    assert call_over_http({"action": "list"}, "guest") == []
    approval_id = call_over_http({"action": "deploy", **DEPLOY}, "guest")["approval_id"]
    assert approvals.list_approvals(OPERATOR) == []
    deployment.run_command("--user", "guest", "approve", approval_id)
    assert len(deployment.run_sql("SELECT DISTINCT user_id FROM ctx0_triggers")) == 2
