"""A database that has few connections or no disk space."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from tests.support import hosts
from tests.support.postgres import Postgres
from tests.support.waiting import wait_until


def post_delivery(deployment, hook, payload):
    headers = {"Authorization": f"Bearer {hook['secret']}"}
    return requests.post(hook["url"], json=payload, headers=headers, timeout=60).status_code


def test_burst_of_500_completes_on_100_connections_and_logs_json(new_deployment, tmp_path, model):
    deployment, model.delay = new_deployment, 0.5
    with Postgres(tmp_path / "postgres") as postgres:
        deployment.env["BOT0_DATABASE_URL"] = postgres.url
        deployment.write_env(**model.settings)
        options = ["--scheme", "token", "--prompt", "Look.", "--concurrency", "200", "--yes"]
        hook = deployment.run_json("webhook", "burst", *options)
        with deployment.run_up("--json") as process, ThreadPoolExecutor(50) as threads:
            assert set(threads.map(lambda n: post_delivery(deployment, hook, {"n": n}), range(500))) == {200}
            wait_until(lambda: deployment.list_statuses("burst") == ["completed"] * 500, 180, interval=0.5)
            with (deployment.home / "logs" / "gateway.log").open("a") as log:
                log.write("a line of the gateway's\n")
            wait_until(lambda: all(text in deployment.log.read_text() for text in ("gateway's", '"session"')))
        assert process.returncode == 0
    assert len(model.requests) == 500
    assert "too many clients" not in postgres.log.read_text()
    lines = [json.loads(line) for line in deployment.log.read_text().splitlines()]
    assert {"bot0", "gateway", "session"} <= {line["source"] for line in lines}
    assert "login" not in deployment.log.read_text()


@pytest.mark.skipif(not hosts.supports_namespaces(), reason="mounting a small disk needs root on Linux")
def test_full_disk_returns_503_and_loses_no_acknowledged_event(new_deployment):
    deployment, acknowledged = new_deployment, set()
    deployment.home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", deployment.home], check=True)

    def send_delivery(number):
        status = post_delivery(
            deployment, hook, {"n": number, "padding": str(list(range(number, number + 20_000)))}
        )
        acknowledged.update([number] * (status == 200))
        return status

    try:
        hook = deployment.run_json("webhook", "disk", "--scheme", "token", "--command", "true", "--yes")
        with deployment.run_up("--no-ui") as process:
            assert send_delivery(0) == 200
            with suppress(OSError):
                (deployment.home / "filler").write_bytes(bytes(shutil.disk_usage(deployment.home).total))
            statuses = [send_delivery(number) for number in range(1, 30)]
            assert set(statuses) <= {200, 503}
            assert 503 in statuses
            (deployment.home / "filler").unlink()
            wait_until(lambda: send_delivery(100) == 200, 90, interval=1)
            wait_until(lambda: set(deployment.list_statuses("disk")) == {"completed"}, 180, interval=1)
            assert {event["payload"]["n"] for event in deployment.list_events("disk")} >= acknowledged
            assert process.poll() is None
            assert wait_until(deployment.is_healthy, 90, interval=1)
    finally:
        subprocess.run(["umount", "--lazy", deployment.home], check=True)
