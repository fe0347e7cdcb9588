"""Polls that hang delay neither the inbox nor other triggers, and their number is bounded."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
import requests

from tests.support import stalls
from tests.support.deployment import BIN, CHECKOUT
from tests.support.in_process import deploy_pushed, store_trigger
from tests.support.waiting import wait_until


def count_running_polls(deployment):
    return len(
        deployment.run_sql("SELECT id FROM ctx0_triggers WHERE poll_lease IS NOT NULL AND name <> 'healthy'")
    )


@contextmanager
def run_dagster_dev(deployment):
    """Its code server has as few as five threads."""
    for name in ("dagster.yaml", "workspace.yaml"):
        deployment.write_file(name, (CHECKOUT / name).read_text())
    command = [BIN / "dagster", "dev", "--port", str(deployment.ui_port)]
    env = deployment.env | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with deployment.run_gateway(), deployment.log.open("w") as log:
        process = subprocess.Popen(
            command, cwd=deployment.workspace, env=env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            wait_until(deployment.is_healthy, 180, interval=0.5)
            yield
        finally:
            os.killpg(process.pid, signal.SIGINT)
            process.wait(60)


@pytest.mark.parametrize(
    ("run_stack", "poll_count"),
    [(lambda deployment: deployment.run_up("--no-ui"), 100), (run_dagster_dev, 40)],
    ids=["bot0 up", "dagster dev"],
)
def test_hanging_polls_delay_neither_a_webhook_nor_a_healthy_trigger(deployment, run_stack, poll_count):
    deployment.write_env()
    hook = deploy_pushed("hook", type="webhook", webhook_scheme="token")
    store_trigger("healthy")
    with stalls.serve_hanging_pages() as server:
        stalls.store_page_triggers(server.url, poll_count, timeout_seconds=600)
        with run_stack(deployment):
            stalls.make_page_triggers_due(deployment)
            # If ticks queued for a thread and held it for 20 s, the last poll would start after a minute.
            wait_until(lambda: count_running_polls(deployment) == poll_count, 50, interval=0.5)

            requests.post(hook.url, headers={"Authorization": f"Bearer {hook.secret}"}, timeout=30)
            wait_until(lambda: deployment.list_statuses("hook") == ["completed"], 90)

            deployment.add_items("a")
            deployment.make_due("healthy")
            [event] = wait_until(lambda: deployment.list_events("healthy"))
            # Only the RunRequest of the trigger's own tick has this run key.
            query = "SELECT run_id FROM bot0_dagster.run_tags WHERE value = %s"
            wait_until(lambda: deployment.run_sql(query, f"Fired 1 event. First: {event['id']}"))
            assert count_running_polls(deployment) == poll_count
