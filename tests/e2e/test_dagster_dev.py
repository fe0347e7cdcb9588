"""Plain `dagster dev`, with the checkout's dagster.yaml and workspace.yaml."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil

from tests.support.dagster_ui import Sensor
from tests.support.deployment import BIN, CHECKOUT, is_alive
from tests.support.waiting import wait_until


def list_maintenance_processes(process):
    processes = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            processes += [child] if "bot0_dagster.runtime.maintenance.process" in child.cmdline() else []
    return processes


def add_item_and_make_due(deployment, name, item):
    deployment.add_items(item, file=name)
    deployment.make_due(name)


def test_dagster_dev_runs_sensors_and_one_maintenance_process(new_deployment):
    deployment = new_deployment
    for name in ("dagster.yaml", "workspace.yaml"):
        deployment.write_file(name, (CHECKOUT / name).read_text())
    with deployment.log.open("w") as log:
        command = [BIN / "dagster", "dev", "--port", str(deployment.ui_port)]
        env = deployment.env | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        dev = subprocess.Popen(
            command, cwd=deployment.workspace, env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_until(lambda: "Serving dagster-webserver" in deployment.log.read_text(), 120)
        deployment.deploy_script("watch", "--command", "cat")
        sensor = Sensor.from_trigger(deployment, "watch")
        add_item_and_make_due(deployment, "watch", "a")
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"], 90)
        assert sensor.cursor == '{"seen": 1}'
        assert "Telemetry" not in deployment.log.read_text()

        [killed] = list_maintenance_processes(dev)
        killed.kill()
        [maintenance] = wait_until(lambda: set(list_maintenance_processes(dev)) - {killed}, 60, interval=0.5)
        deployment.write_agent("ticker", "trigger: {type: schedule, every: 1h}\ncommand: cat")
        wait_until(lambda: deployment.run_sql("SELECT 1 FROM ctx0_triggers WHERE name = 'ticker'"), 60)
        assert deployment.run_json("network")[0]["online"]
    finally:
        os.killpg(dev.pid, signal.SIGINT)
        dev.wait(60)
        # This command is the embedded Postgres's last user, so it stops the server.
        deployment.run_command("list")
    wait_until(lambda: not is_alive(maintenance.pid))
