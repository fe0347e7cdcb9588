"""Calls the `trigger` tool, directly or through the official MCP client."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from bot0_dagster.db import triggers
from bot0_dagster.models import improvement_note
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, notes, trigger_tool, users
from tests.support.deployment import NEVER
from tests.support.in_process import enqueue_events, store_trigger

DEPLOY = {
    "name": "watch",
    "detection_script_path": "count.py",
    "cron_expression": NEVER,
    "response_prompt": "Look.",
}
DELETE = {"action": "delete", "trigger": "watch"}
NOTE_ID = "0123abcd-0000-4000-8000-000000000000"
# The snapshot of the trigger from `store_used_trigger`.
INITIAL_SNAPSHOT = {"status": "active", "state": {"seen": 7}, "events": ["failed"], "note": "open"}


def call_action(action, **arguments):
    return trigger_tool.call_tool(OPERATOR, {"action": action, **arguments})


def submit_request(action="deploy", **arguments):
    return call_action(action, **arguments).request


def approve_request(request):
    return approvals.approve_request(OPERATOR, str(request.id)).result


def store_used_trigger(deployment):
    """Store a polled trigger with a state, a failed event and an open note."""
    trigger = store_trigger()
    enqueue_events(trigger, "an event")
    note = improvement_note.create_note("agent", "response", "Too noisy", "d", "f", trigger.target_daemon_id)
    triggers.update_trigger(trigger.id, improvement_notes=[replace(note, id=NOTE_ID)])
    deployment.run_sql("""UPDATE ctx0_triggers SET state = '{"seen": 7}'""")
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'failed'")
    return trigger


def take_snapshot(deployment):
    row = deployment.get_trigger("watch")
    snapshot = {"status": row["status"], "state": row["state"], "events": deployment.list_statuses("watch")}
    return snapshot | {"note": notes.find_note(OPERATOR, NOTE_ID).status}


def build_elicitation_callback(*actions):
    """Return a callback that responds with each of `actions` in turn, and records its `questions`."""

    async def respond_to_question(_, params):
        respond_to_question.questions.append(params.message)
        return types.ElicitResult(action=actions[len(respond_to_question.questions) - 1], content={})

    respond_to_question.questions = []
    return respond_to_question


@asynccontextmanager
async def connect_client(server, **options):
    """Yield a function that calls the tool, and returns its parsed result or its error text."""
    async with Client(server, **options) as client:

        async def call_tool(action, **arguments):
            result = await client.call_tool("trigger", {"action": action, **arguments})
            return result.content[0].text if result.is_error else json.loads(result.content[0].text)

        yield call_tool


def build_http_transport(gateway, user=None):
    headers = {"Authorization": f"Bearer {users.create_token(OPERATOR, for_user=user).token}"}
    return streamable_http_client(
        f"{gateway}/mcp", http_client=httpx2.AsyncClient(headers=headers, timeout=60)
    )
