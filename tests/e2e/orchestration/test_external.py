"""`trigger_sensor` and the job `respond`, on a Dagster instance with the default configuration."""

import json
import os
import signal
import subprocess

import dagster as dg

from bot0_dagster.db import daemons
from bot0_dagster.execution import attempt_runner
from tests.support.deployment import BIN
from tests.support.in_process import deploy_script, enqueue_events, process_events, store_trigger
from tests.support.waiting import wait_until

DEFINITIONS = """
import dagster as dg
from bot0_dagster import TriggerEvent, trigger_sensor

@dg.op
def handle(event: TriggerEvent):
    with open("source/handled", "a") as handled:
        print(event.type, event.payload["item"], file=handled)
    assert event.payload["item"] == "good"

@dg.job(executor_def=dg.in_process_executor)
def user_job():
    handle()

defs = dg.Definitions(sensors=[trigger_sensor("watch", job=user_job)], resources={"event": TriggerEvent()})
"""


def test_each_event_launches_the_users_job_and_takes_its_outcome(deployment, tmp_path):
    deploy_script(concurrency=2)
    deployment.add_items("good", "bad")
    deployment.make_due("watch")
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    command = [
        BIN / "dagster-daemon",
        "run",
        "-f",
        deployment.write_file("user_job.py", DEFINITIONS),
        "--log-level",
        "error",
    ]
    env = deployment.env | {"DAGSTER_HOME": str(tmp_path)}
    with subprocess.Popen(command, cwd=deployment.workspace, env=env, start_new_session=True) as daemon:
        try:
            wait_until(lambda: deployment.list_statuses("watch") == ["running"] * 2, 90)
            attempt_runner.recover_abandoned_claims()
            assert process_events() == []
            wait_until(
                lambda: deployment.list_statuses("watch") == ["completed", "failed"], 120, interval=0.5
            )
        finally:
            os.killpg(daemon.pid, signal.SIGKILL)
    assert sorted((deployment.source / "handled").read_text().splitlines()) == ["item bad", "item good"]
    deployment.run_command("replay", "watch")
    assert process_events() == []
    assert deployment.list_statuses("watch") == ["completed", "pending"]


def test_default_launcher_runs_the_job_with_only_the_database(deployment, new_deployment):
    [event_id] = enqueue_events(store_trigger(), "an item")
    config = {"event_ids": [str(event_id)], "daemon_id": str(daemons.get_local_daemon().id)}
    coordinator = {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"}
    new_deployment.write_file(
        "dagster.yaml", json.dumps({"run_coordinator": coordinator, "telemetry": {"enabled": False}})
    )
    env = new_deployment.env | {
        "BOT0_DATABASE_URL": deployment.database_url,
        "DAGSTER_HOME": str(new_deployment.workspace),
    }
    command = [BIN / "dagster", "job", "launch", "-m", "bot0_dagster.definitions", "-j", "respond"]
    command += ["--config-json", json.dumps({"ops": {"answer_events": {"config": config}}})]
    try:
        subprocess.run(command, cwd=new_deployment.workspace, env=env, check=True, timeout=120)
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"], 90)
        with dg.DagsterInstance.from_config(str(new_deployment.workspace)) as instance:
            assert type(instance.run_launcher) is dg.DefaultRunLauncher
            assert wait_until(
                lambda: instance.get_run_by_id(deployment.list_events("watch")[0]["run_id"]).is_success
            )
    finally:
        deployment.run_sql("DELETE FROM ctx0_daemons WHERE id <> %s", daemons.get_local_daemon().id)
