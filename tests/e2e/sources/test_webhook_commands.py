"""Webhook triggers through the `bot0` command, across restarts and database outages."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

from tests.support.deployment import Deployment, find_free_port, is_listening
from tests.support.hooks import deploy_hook, post_delivery
from tests.support.waiting import wait_until


def test_the_secret_option_may_be_given_twice(deployment):
    variables = ["--secret-env", "NEW", "--secret-env", "OLD"]
    deployment.run_command("webhook", "watch", "--scheme", "stripe", *variables, "--notify")
    assert deployment.get_trigger("watch")["webhook_secret_env"] == ["NEW", "OLD"]


def test_a_scheme_whose_sender_issues_the_secret_names_the_option(deployment):
    assert "--secret-env" in deployment.get_error("webhook", "pay", "--scheme", "stripe", "--notify")


def test_the_list_shows_the_scheme(deployment):
    deploy_hook()
    assert "token webhook" in deployment.run_command("list")


@pytest.mark.parametrize("command", [["poll"], ["dry-run"], ["reset-state", "--yes"]], ids=" ".join)
def test_a_webhook_has_no_polls(deployment, command):
    deploy_hook()
    assert "has no polls" in deployment.get_error(*command, "watch")


def test_a_webhook_has_no_cron_option(deployment):
    deploy_hook()
    assert "not for webhook" in deployment.get_error("edit", "watch", "--cron", "* * * * *")


def test_a_delivery_runs_once_across_a_restart_and_the_hooks_port_serves_nothing_else(new_deployment, model):
    deployment, hooks_port = new_deployment, find_free_port()
    hooks_url = f"http://127.0.0.1:{hooks_port}"
    deployment.write_env(**model.settings, BOT0_HOOKS_PORT=hooks_port, BOT0_PUBLIC_URL=hooks_url)
    hook = deployment.run_json("webhook", "watch", "--scheme", "github", "--prompt", "Look.")
    send_body = partial(post_delivery, hook["url"], hook["secret"], scheme="github")
    with deployment.run_up("--no-ui") as process, ThreadPoolExecutor(20) as threads:
        responses = list(threads.map(lambda _: send_body(1, delivery_id="one"), range(20)))
        assert sorted(response.json()["status"] for response in responses) == ["duplicate"] * 19 + ["stored"]
        for path in ("/healthz", "/api/triggers", "/api/proxy/composio/tools"):
            assert requests.get(hooks_url + path).status_code == 404
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"])
        deployment.run_sql("UPDATE ctx0_seen_ids SET seen_at = seen_at - interval '28 h'")
        process.kill()
    with deployment.run_up("--no-ui"):
        assert send_body(1, delivery_id="one").json() == {"status": "duplicate"}
        retry_headers = {"X-Slack-Retry-Num": "3"}
        assert send_body(2, delivery_id="two", headers=retry_headers).json() == {"status": "stored"}
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 2)
    assert len(model.requests) == 2


def test_while_the_database_is_stopped_a_sender_is_told_to_retry(new_deployment, tmp_path_factory):
    host, deployment = Deployment(tmp_path_factory.mktemp("host")), new_deployment
    with host.run_gateway():
        deployment.write_env(BOT0_DATABASE_URL=host.database_url)
        hook = deployment.run_json("webhook", "watch", "--scheme", "token", "--notify")
        send_body = partial(post_delivery, hook["url"], hook["secret"])
        with deployment.run_gateway():
            assert send_body().ok
            host.run_sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            )
            assert send_body().ok
            pid, _, _, port, *_ = (host.home / "postgres" / "postmaster.pid").read_text().splitlines()
            os.kill(int(pid), signal.SIGINT)
            wait_until(lambda: not is_listening(int(port)))
            response = send_body()
    assert response.status_code == 503
    assert response.headers["Retry-After"] == "5"
