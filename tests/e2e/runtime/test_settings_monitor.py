"""Edits of `.env` while `bot0 up` runs."""

import stat
from types import SimpleNamespace

import pytest
import requests

from tests.support.deployment import Deployment, find_managed_processes
from tests.support.servers import Model, Server, create_tool_call
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("settings"))
    with Model() as model, Server() as target:
        model.script = [
            create_tool_call("ask_user", question="Which?", kind="choice", options=["Tea", "Milk"])
        ]
        variables = model.settings | {
            "BOT0_NOTIFY": f"json://{target.address}",
            "BOT0_PUBLIC_URL": "https://hooks.example.com",
            "BOT0_PORT": deployment.env.pop("BOT0_PORT"),
            "BOT0_HOME": deployment.env.pop("BOT0_HOME"),
        }
        deployment.write_env(**variables)
        hook = deployment.run_json("webhook", "orders", "--scheme", "token", "--prompt", "Ask.", "--yes")
        with deployment.run_up("--no-ui") as process:
            yield SimpleNamespace(
                deployment=deployment, process=process, target=target, variables=variables, hook=hook
            )


def get_messages(stack, text):
    messages = [request.body["message"] for request in stack.target.requests]
    return [message for message in messages if text in message]


def restart_gateway(stack):
    [gateway] = find_managed_processes(stack.process, "gateway")
    gateway.kill()
    wait_until(lambda: find_managed_processes(stack.process, "gateway") not in ([], [gateway]), 60)
    wait_until(stack.deployment.is_healthy, 60)


def deliver_event(stack):
    url = f"http://127.0.0.1:{stack.deployment.port}/hooks/{stack.hook['id']}"
    headers = {"Authorization": f"Bearer {stack.hook['secret']}"}
    requests.post(url, json={}, headers=headers).raise_for_status()


def test_invalid_value_loses_no_approval_and_other_edits_apply(stack):
    deployment = stack.deployment
    deployment.write_env(
        **stack.variables | {"BOT0_PUBLIC_URL": "hooks.example.com", "BOT0_KEEP_POLLS": "3d"}
    )
    deliver_event(stack)
    wait_until(lambda: deployment.list_statuses("orders") == ["waiting"], 60)
    wait_until(lambda: get_messages(stack, "https://hooks.example.com/decide/"))
    wait_until(lambda: deployment.run_sql("SELECT 1 FROM ctx0_daemons WHERE keep_polls = '3 days'"))
    wait_until(lambda: get_messages(stack, "BOT0_PUBLIC_URL must be an address"))
    assert len(get_messages(stack, "BOT0_PUBLIC_URL must be an address")) == 1
    assert len(deployment.run_json("approvals")) == 1


def test_syntax_error_stops_neither_a_restart_nor_a_command(stack):
    deployment = stack.deployment
    valid_text = "".join(f"{name}={value}\n" for name, value in stack.variables.items())
    deployment.write_file(".env", f'A="unclosed\n{valid_text}')
    restart_gateway(stack)
    deliver_event(stack)
    wait_until(lambda: get_messages(stack, "Line 1 of"))
    stdout, stderr = deployment.start_command("list").communicate()
    assert "orders" in stdout
    assert stderr.startswith("Warning: Line 1 of")


def test_invalid_notification_url_is_reported_to_the_last_valid_one(stack):
    stack.deployment.write_env(**stack.variables | {"BOT0_NOTIFY": "slak://secret"})
    wait_until(lambda: get_messages(stack, "BOT0_NOTIFY (slak) is not an Apprise URL"))
    wait_until(lambda: "An edit of .env was not applied" in stack.deployment.log.read_text())


def test_restarted_process_keeps_the_startup_variables(stack):
    edits = {"BOT0_PORT": 1, "BOT0_DATABASE_URL": "postgresql://127.0.0.1:1/none"}
    stack.deployment.write_env(**stack.variables | edits)
    restart_gateway(stack)
    assert stack.deployment.start_command("list").communicate()[1] == ""


def test_only_the_owner_can_read_the_snapshot(stack):
    assert stat.S_IMODE((stack.deployment.home / "settings.json").stat().st_mode) == 0o600
