"""Three machines on one database, as network namespaces."""

import json

import pytest
import requests

from tests.chaos.workload import SCRIPT
from tests.support import hosts
from tests.support.deployment import NEVER, find_managed_processes
from tests.support.servers import Server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(
    not hosts.supports_namespaces(), reason="network namespaces need root on Linux"
)

# Prints its working directory, and the title of the worker that runs it.
LOCATION_COMMAND = "pwd; ps -o args= -p $PPID"


def is_running_dagster_daemon(host):
    return bool(find_managed_processes(host.process, "dagster-daemon"))


def test_trigger_fails_over_during_a_partition_and_returns_afterwards(tmp_path):
    with hosts.create_network(tmp_path, "abc") as (_, (a, b, c)), Server(host=hosts.HUB) as source:
        a.ensure_running("up", "--no-ui")
        wait_until(a.is_healthy, 120, interval=0.5)
        b.ensure_running("up", "--no-ui")
        wait_until(b.is_healthy, 120, interval=0.5)
        c.ensure_running("daemon", "--backup", "b")
        wait_until(c.is_healthy, 120, interval=0.5)
        assert [is_running_dagster_daemon(host) for host in (a, b, c)] == [True, False, False]
        assert "Standing by" in b.log.read_text()
        ids = {daemon["alias"]: daemon["id"] for daemon in a.run_json("network") if daemon["ticking"]}

        def get_daemon_alias(name):
            return next(alias for alias in ids if ids[alias] == str(a.get_trigger(name)["target_daemon_id"]))

        def process_item(total):
            """Add the item `total`, and return the name of the host that processes it."""
            source.body = {"total": total}
            a.make_due("items")
            wait_until(lambda: a.list_statuses("items") == ["completed"] * total, 90, interval=0.3)
            [attempt] = a.run_sql(
                "SELECT output FROM ctx0_sessions WHERE id = %s",
                a.list_events("items")[-1]["session_id"],
            )
            cwd, worker = attempt["output"].splitlines()
            assert "bot0: workers" in worker
            return next(host.name for host in (a, b, c) if cwd == str(host.workspace))

        source.body = {"total": 0}
        script = [
            "--script",
            a.write_file("poll.py", SCRIPT),
            "--input",
            f"url={source.url}",
            "--cron",
            NEVER,
        ]
        a.run_json(
            "deploy", "items", *script, "--command", LOCATION_COMMAND, "--failover", "--daemon", "c", "--yes"
        )
        options = ["--command", "cat", "--daemon", ids["c"], "--no-failover", "--yes"]
        hook = a.run_json("webhook", "pinned", "--scheme", "token", *options)
        assert process_item(1) == "c"
        assert "runs on the daemon c" in a.get_error("poll", "items")

        c.disconnect()
        wait_until(lambda: get_daemon_alias("items") == "b", 60, interval=0.3)
        assert process_item(2) == "b"
        url = f"http://{a.host}:{a.port}/hooks/{hook['id']}"
        requests.post(url, json={}, headers={"Authorization": f"Bearer {hook['secret']}"}).raise_for_status()
        assert "--no-failover" in a.run_command("why", "pinned")
        assert get_daemon_alias("pinned") == "c"
        assert a.list_statuses("pinned") == ["pending"]

        c.reconnect()
        wait_until(
            lambda: (get_daemon_alias("items"), a.list_statuses("pinned")) == ("c", ["completed"]),
            120,
            interval=0.3,
        )
        assert process_item(3) == "c"

        a.disconnect()
        wait_until(lambda: is_running_dagster_daemon(b), 60, interval=0.2)
        assert not is_running_dagster_daemon(a)
        assert process_item(4) == "c"
        a.reconnect()
        wait_until(a.is_healthy, 120, interval=0.5)
        # b restarts Dagster's daemon when a's code location comes back.
        wait_until(lambda: is_running_dagster_daemon(b), 60, interval=0.2)
        assert not is_running_dagster_daemon(a)
        assert [json.dumps(event["payload"]) for event in a.list_events("items")] == [
            f'{{"n": {index}}}' for index in range(4)
        ]
