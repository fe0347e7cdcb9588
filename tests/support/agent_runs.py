"""Helpers for the tests of the agent loop and its tools."""

import json
import shlex

import pytest

from bot0_dagster.agent.sandbox import seccomp_listener, shell_sandbox
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, file_triggers, inline_runs
from tests.support.deployment import MCP_SERVER

SECRET = "sk4f9a0c1d2e3b4a5f6071"
SHOP_SERVER = {"shop": shlex.join(MCP_SERVER)}

needs_sandbox = pytest.mark.skipif(not shell_sandbox.is_available(), reason="This machine has no sandbox.")
needs_broker = pytest.mark.skipif(
    not (shell_sandbox.is_available() and seccomp_listener.is_supported()),
    reason="This machine has no sandbox with a write broker.",
)


def list_approval_requests(deployment):
    query = (
        "SELECT id, tool, arguments, reason FROM ctx0_tool_calls WHERE status = 'asked' ORDER BY created_at"
    )
    return deployment.run_sql(query)


def approve_first_request(deployment):
    approvals.approve_request(OPERATOR, str(list_approval_requests(deployment)[0]["id"]))


def get_latest_attempt(deployment, trigger_name="watch"):
    query = "SELECT * FROM ctx0_sessions WHERE trigger_name = %s ORDER BY started_at DESC LIMIT 1"
    return deployment.run_sql(query, trigger_name)[0]


def list_offered_tools(model):
    return [tool["function"]["name"] for tool in model.requests[-1].body.get("tools", [])]


def list_error_flags(results):
    return [result.startswith("ERROR") for result in results]


def dump_stored_text(deployment):
    tables = ("sessions", "trigger_events", "tool_calls", "notifications", "triggers")
    return json.dumps([deployment.run_sql(f"SELECT * FROM ctx0_{table}") for table in tables], default=str)


@pytest.fixture
def run_agent_file(deployment, model):
    """Return a function that writes the agent file `mine`, and runs it as `bot0 run` does."""
    deployment.write_env(**model.settings, SHOP_TOKEN=SECRET, CITY="Rome")

    def run_file(keys="", body="Do the task.", arguments=(), script=(), **options):
        deployment.write_agent("mine", keys, body)
        file_triggers.load_agent(OPERATOR, "mine")
        model.script = script
        return inline_runs.run_trigger(OPERATOR, "mine", arguments, **options)

    return run_file
