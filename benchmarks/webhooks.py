"""Signed webhooks from many connections at once, and what is left of them after a kill -9."""

import gc
import json
import os
import signal
import statistics
import time
from contextlib import suppress

from benchmarks.peers.base import list_process_tree
from benchmarks.sender import build_request, send_all
from tests.support import senders
from tests.support.in_process import deploy_pushed
from tests.support.servers import Model

DELIVERIES = 20_000


def build_payload(number, commits):
    commit = {
        "message": "Fix the login timeout",
        "author": {"name": "dev", "id": 7},
        "added": ["a.py", "b.py"],
    }
    return {"number": number, "commits": [commit | {"id": f"{n:040x}"} for n in range(commits)]}


def build_requests(hook, first, number, commits=6):
    """Signed beforehand, so that the sender takes little of the two cores."""
    bodies = {n: json.dumps(build_payload(n, commits)).encode() for n in range(first, first + number)}
    path = f"/hooks/{hook.id}"
    return {
        n: build_request(path, senders.github(hook.secret, body, str(n)), body) for n, body in bodies.items()
    }


def measure_rate(deployment, requests):
    # A pause of the sender's own would count as the gateway's.
    gc.freeze()
    started = time.perf_counter()
    times = send_all(deployment.port, requests).values()
    per_second, p99 = len(times) / (time.perf_counter() - started), statistics.quantiles(times, n=100)[98]
    return f"{per_second:,.0f}/s, p99 {p99 * 1000:.0f} ms, {len(requests) - len(times)} refused"


def measure_webhooks(deployment, report_figure):
    deployment.write_env(**Model().settings, BOT0_DAILY_TOKENS=10**9)
    options = {"response_prompt": "Look.", "concurrency": 10, "budget_tokens": 10**9}
    hook = deploy_pushed(type="webhook", webhook_scheme="github", **options)
    deployment.run_command("pause", "watch")
    with deployment.run_up() as process:
        time.sleep(10)
        report_figure(
            "bot0: 1 KB webhooks, paused", measure_rate(deployment, build_requests(hook, 0, DELIVERIES))
        )
        report_figure(
            "bot0: 10 KB webhooks, paused",
            measure_rate(deployment, build_requests(hook, 10**6, DELIVERIES // 4, commits=64)),
        )
        deployment.run_command("cancel", "watch")
        deployment.run_command("resume", "watch")
        report_figure(
            "bot0: 1 KB webhooks, while the agent answers them",
            measure_rate(deployment, build_requests(hook, 2 * 10**6, DELIVERIES)),
        )

        targets = [process.pid, *(member.pid for member in list_process_tree([deployment.postgres_pid]))]

        def kill_midway(acknowledged):
            if len(acknowledged) == DELIVERIES // 4:
                for pid in targets:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)

        acknowledged = send_all(deployment.port, build_requests(hook, 3 * 10**6, DELIVERIES), kill_midway)
    with deployment.run_gateway():
        kept = {
            row["n"]
            for row in deployment.run_sql("SELECT (payload->>'number')::int AS n FROM ctx0_trigger_events")
        }
    missing = len(acknowledged.keys() - kept)
    report_figure(
        "bot0: after a kill -9 of bot0 and Postgres",
        f"{missing} missing of {len(acknowledged):,} acknowledged",
    )
