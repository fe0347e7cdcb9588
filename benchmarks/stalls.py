"""Delays and memory beside hanging polls, stalled request bodies and large deliveries."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import requests

from benchmarks.usage import list_processes, measure_megabytes
from benchmarks.webhooks import build_payload
from tests.support import senders, stalls
from tests.support.in_process import deploy_pushed, store_trigger
from tests.support.servers import Model
from tests.support.waiting import wait_until

HANGING_POLLS = 100
OBSERVATION_SECONDS = 70
LARGE_DELIVERIES = 20
# About 25 MB of JSON.
LARGE_COMMIT_COUNT = 163_000


def deploy_hook(deployment, name, **options):
    hook = deploy_pushed(name, type="webhook", webhook_scheme="github", **options)
    return replace(hook, url=f"http://127.0.0.1:{deployment.port}/hooks/{hook.id}")


def post_delivery(hook, body, is_chunked=False):
    """Return the status code, and the seconds that the request took."""
    headers = senders.github(hook.secret, body, str(time.time_ns()))
    started = time.monotonic()
    response = requests.post(hook.url, iter([body]) if is_chunked else body, headers=headers, timeout=300)
    return response.status_code, time.monotonic() - started


def measure_hanging_polls(deployment, report_figure):
    with Model() as model, stalls.serve_hanging_pages() as server:
        deployment.write_env(**model.settings)
        hook = deploy_hook(deployment, "prompted", response_prompt="Look.")
        store_trigger(
            "healthy", stalls.QUIET_SCRIPT, script_name="a.sh", cron_expression=stalls.EVERY_5_SECONDS
        )
        stalls.store_page_triggers(server.url, HANGING_POLLS)

        def measure_latency():
            request_count, sent_at = len(model.requests), time.time()
            post_delivery(hook, b"{}")
            return wait_until(lambda: model.requests[request_count:], 120)[0].at - sent_at

        with deployment.run_up("--no-ui") as process:
            measure_latency()
            time.sleep(10)
            memory, latencies = [measure_megabytes(list_processes(deployment, process))], []
            stalls.make_page_triggers_due(deployment)
            [start] = deployment.run_sql("SELECT now() AS time")
            deadline = time.monotonic() + OBSERVATION_SECONDS
            while time.monotonic() < deadline:
                latencies.append(measure_latency())
                if len(latencies) % 10 == 0:
                    memory.append(measure_megabytes(list_processes(deployment, process)))
                time.sleep(1)
            rows = deployment.run_sql(
                """SELECT started_at FROM ctx0_trigger_polls
                   WHERE outcome = 'quiet' AND started_at > %s UNION SELECT now() ORDER BY 1""",
                start["time"],
            )
    times = [start["time"], *(row["started_at"] for row in rows)]
    longest_gap = max(later - earlier for earlier, later in itertools.pairwise(times)).total_seconds()
    label = f"{len(server.requests)} hanging polls"
    report_figure(f"{label}: webhook to model, worst of {len(latencies)}", f"{max(latencies):.2f} s")
    report_figure(f"{label}: longest gap of a 5 s trigger", f"{longest_gap:.1f} s")
    report_figure(f"{label}: memory", f"{max(memory):.0f} MB, from {memory[0]:.0f} MB")


def measure_bodies(deployment, report_figure):
    hook = deploy_hook(deployment, "bodies")
    medium_body, large_body = (json.dumps(build_payload(0, n)).encode() for n in (2000, LARGE_COMMIT_COUNT))
    with deployment.run_gateway(), ThreadPoolExecutor(LARGE_DELIVERIES) as threads:
        with (
            stalls.stall_requests(deployment.port, "/hooks/unknown", 100),
            stalls.stall_requests(deployment.port, f"/hooks/{hook.id}", 100, sent_bytes=200_000),
        ):
            results = [post_delivery(hook, medium_body), post_delivery(hook, b"{}", is_chunked=True)]
        report_figure("200 stalled bodies: a 300 KB and a chunked delivery", summarize_results(results))

        futures = [threads.submit(post_delivery, hook, large_body) for _ in range(LARGE_DELIVERIES)]
        results = []
        while not all(future.done() for future in futures):
            results += [post_delivery(hook, b"{}"), post_delivery(hook, medium_body)]
            time.sleep(0.5)
        label = f"{LARGE_DELIVERIES} deliveries of {len(large_body) / 1e6:.0f} MB"
        report_figure(label, summarize_results([future.result() for future in futures]))
        report_figure(f"{label}: smaller ones meanwhile", summarize_results(results))
        report_figure(f"{label}: the gateway's peak memory", f"{stalls.get_gateway_peak_megabytes():.0f} MB")


def summarize_results(results):
    stored_count = sum(status == 200 for status, _ in results)
    return f"{stored_count} of {len(results)} stored, the slowest in {max(s for _, s in results):.2f} s"


def measure_stalls(deployment, report_figure):
    measure_hanging_polls(deployment, report_figure)
    measure_bodies(deployment, report_figure)
