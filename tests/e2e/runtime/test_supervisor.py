"""The start, supervision and stop of `bot0 up`."""

import stat

import psutil
import requests

from tests.support.dagster_ui import Sensor
from tests.support.deployment import HANGING, Deployment, find_managed_processes, is_alive
from tests.support.waiting import wait_until


def list_descendant_pids(process):
    return [child.pid for child in psutil.Process(process.pid).children(recursive=True)]


def find_process(process, name):
    return next(iter(find_managed_processes(process, name)), None)


def add_item_and_make_due(deployment, name, item):
    deployment.add_items(item, file=name)
    deployment.make_due(name)


def test_demo_runs_in_a_long_private_path_and_sigint_leaves_no_process(tmp_path):
    private = tmp_path / "it's private"
    private.mkdir(mode=0o700)
    deployment = Deployment(private / ("a long name with spaces " * 8).strip())
    deployment.env["DAGSTER_HOME"] = str(deployment.source)
    deployment.write_file("notes.txt", "")
    with deployment.run_up("--demo") as process:
        wait_until(lambda: f"Files in {deployment.workspace}: 1." in deployment.log.read_text())
        deployment.write_file("hello.txt", "")
        deployment.run_command("poll", "demo")
        wait_until(lambda: "Added: hello.txt." in deployment.log.read_text())
        assert f"http://127.0.0.1:{deployment.ui_port}" in deployment.log.read_text()
        assert "already up" in deployment.get_error("up")
        assert deployment.run_json("network")[0]["online"]
        pids = list_descendant_pids(process)
        addresses = {
            connection.laddr.ip
            for pid in pids
            for connection in psutil.Process(pid).net_connections()
            if connection.status == "LISTEN"
        }
        assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert process.returncode == 0
    assert not any(map(is_alive, pids))
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert list(deployment.source.iterdir()) == []
    assert not deployment.run_json("network")[0]["online"]


def test_sigint_sigkill_and_dropping_dagsters_schema_lose_and_repeat_no_event(new_deployment):
    deployment, pid_file = new_deployment, new_deployment.source / "pid"
    deployment.deploy_script(
        "watch", "--command", f"test -e source/go && cat >> source/processed || {{ {HANGING}; }}"
    )
    deployment.add_items("a", file="watch")
    deployment.run_command("poll", "watch")

    with deployment.run_up("--no-ui"):
        wait_until(pid_file.exists)
    assert not is_alive(pid_file.read_text())
    [event] = deployment.run_json("events", "watch")
    assert event["status"] == "pending"
    assert event["reason"] == "its worker shut down"

    pid_file.unlink()
    with deployment.run_up("--no-ui") as process:
        wait_until(pid_file.exists)
        managed_pids = [
            pid for pid in list_descendant_pids(process) if psutil.Process(pid).name() != "postgres"
        ]
        process.kill()
        wait_until(lambda: not any(map(is_alive, managed_pids)), 5)

    deployment.run_sql("DROP SCHEMA bot0_dagster CASCADE")
    (deployment.source / "go").touch()
    with deployment.run_up("--no-ui"):
        add_item_and_make_due(deployment, "watch", "b")
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 2)
    assert (deployment.source / "processed").read_text().count("\n") == 2
    assert not (deployment.home / "postgres" / "postmaster.pid").exists()


def test_each_process_is_restarted_when_it_dies(new_deployment):
    deployment = new_deployment
    deployment.deploy_script("watch", "--notify")
    with deployment.run_up() as process:
        names = ["daemon", "workers", "maintenance", "dagster-daemon", "gateway", "dagster-webserver"]
        for name in names:
            find_process(process, name).kill()
        wait_until(lambda: deployment.log.read_text().count("Restarting the") == len(names))
        assert "Restarting the gateway process, which exited with code -9." in deployment.log.read_text()
        add_item_and_make_due(deployment, "watch", "a")
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"], 90)
        assert Sensor.from_trigger(deployment, "watch").cursor == '{"seen": 1}'

        # The processes outlive the fork server, and a new server forks the next one.
        gateway, workers, dagster_daemon = (
            find_process(process, name) for name in ("gateway", "workers", "dagster-daemon")
        )
        gateway.parent().kill()
        gateway.kill()
        wait_until(lambda: find_process(process, "gateway") and deployment.is_healthy(), 60)
        assert is_alive(workers.pid)

        psutil.Process(deployment.postgres_pid).kill()
        deployment.add_items("b", file="watch")
        deployment.run_command("poll", "watch")
        add_item_and_make_due(deployment, "watch", "c")
        wait_until(lambda: deployment.list_statuses("watch") == ["completed"] * 3, 90)
        wait_until(deployment.is_healthy)

        (find_process(process, "dagster-daemon") or dagster_daemon).suspend()
        deployment.run_sql("UPDATE ctx0_daemons SET last_tick_at = now() - interval '1 hour'")
        response = requests.get(f"http://127.0.0.1:{deployment.port}/healthz", timeout=10)
        assert response.status_code == 503
        assert response.json()["cause"].startswith("Dagster is not ticking the inbox sensor.")
