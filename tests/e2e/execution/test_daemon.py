"""Budgets, approvals and outages under `bot0 up`, including restarts."""

import os
import signal
from decimal import Decimal

from tests.support.event_queue import list_alert_titles, list_notification_titles, list_reasons
from tests.support.servers import create_error, create_tool_call
from tests.support.waiting import wait_until

APPEND_CALL = create_tool_call("file_append", path="log", content="first\n")


def test_burst_does_not_exceed_its_budget_across_restarts(new_deployment, model):
    deployment = new_deployment
    deployment.write_env(BOT0_MODEL="openai:gpt-4o", OPENAI_API_KEY="key", OPENAI_BASE_URL=model.url)
    model.delay = 0.1
    deployment.deploy_script("watch", "--prompt", "Go.", "--no-tools", "--concurrency", 100)
    cost = Decimal(str(deployment.run_json("test", "watch")["cost_usd"]))
    deployment.run_command("edit", "watch", "--budget", 6 * cost)
    deployment.add_items(*range(100), file="watch")
    deployment.run_command("poll", "watch")
    for _ in range(2):
        with deployment.run_up("--no-ui"):
            wait_until(lambda: set(deployment.list_statuses("watch")) == {"completed", "held"})
            assert list_reasons(deployment).count("budget") == 95
            assert len(model.requests) == 6
            assert len(list_alert_titles(deployment)) == 1
            deployment.run_command("replay", "watch")
    assert Decimal(str(deployment.run_json("get", "watch")["spend_today"]["usd"])) == 6 * cost
    with deployment.run_up("--no-ui"):
        deployment.run_command("edit", "watch", "--budget", 5)
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 101)


def test_daemon_detects_the_end_of_an_outage(new_deployment, model):
    deployment = new_deployment
    deployment.write_env(**model.settings)
    model.intercept = lambda _: create_error(402, "Insufficient credits.")
    deployment.deploy_script("watch", "--prompt", "Look.")
    deployment.add_items("a", "b", file="watch")
    deployment.run_command("poll", "watch")
    with deployment.run_up("--no-ui"):
        wait_until(lambda: deployment.list_statuses("watch") == ["held"] * 2, 90)
        model.intercept = lambda _: None
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 2, 90)
        assert len(list_notification_titles(deployment)) == 2


def test_approvals_and_finished_calls_survive_sigkill(new_deployment, model, server):
    deployment = new_deployment
    deployment.write_env(**model.settings, BOT0_NOTIFY=f"json://{server.address}")
    model.script = [APPEND_CALL, create_tool_call("file_delete", path="obsolete")]
    deployment.deploy_script("watch", "--prompt", "Go.", "--path", "source")
    deployment.add_items("x", file="obsolete")
    deployment.add_items("a", file="watch")
    deployment.run_command("poll", "watch")
    with deployment.run_up("--no-ui") as process:
        [request] = wait_until(lambda: deployment.run_json("approvals"))
        wait_until(lambda: server.requests)
        process.kill()
    assert f"bot0 approve {request['id'][:8]}" in server.requests[0].body["message"]
    with deployment.run_up("--no-ui"):
        assert '{"path": "obsolete"}' in deployment.run_command("approvals")
        deployment.run_command("approve", request["id"][:8])
        assert "already approved" in deployment.get_error("approve", request["id"])
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"])
        assert (deployment.source / "log").read_text() == "first\n"
        assert not (deployment.source / "obsolete").exists()
        assert len(model.requests) == 3

        # The worker is killed between two calls, during a model request.
        model.script, model.delay = (
            [APPEND_CALL, create_tool_call("file_append", path="log", content="second\n")],
            1,
        )
        deployment.add_items("b", file="watch")
        deployment.run_command("poll", "watch")
        wait_until(lambda: len(model.requests) == 5)
        os.kill(int(deployment.list_events("watch")[1]["holder"].split()[0]), signal.SIGKILL)
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 2)
        assert (deployment.source / "log").read_text() == "first\nfirst\nsecond\n"
        assert deployment.list_events("watch")[1]["attempts"] == 2
