"""200 pages of 20 KB that change at every request, checked by bot0 and by changedetection.io."""

import json
import os
import random
import signal
import statistics
import subprocess
import time
from contextlib import contextmanager

import requests

from benchmarks.peers.base import install_from_pypi
from tests.support.deployment import find_free_port, is_listening
from tests.support.in_process import deploy_detector
from tests.support.servers import Server
from tests.support.waiting import wait_until

PEER = "changedetection.io==0.60.10"
PAGES = 200
ROUNDS = 5


class Shop(Server):
    rng = random.Random(0)
    rows = [
        f'<li class="item"><a href="/item/{n}">Kettle, model {n}</a> <b>$%d.99</b></li>' for n in range(280)
    ]

    def answer(self, request):
        prices = [20] * len(self.rows)
        prices[self.rng.randrange(len(prices))] = len(self.requests)
        rows = "\n".join(row % price for row, price in zip(self.rows, prices, strict=True))
        return f"<html><head><title>Shop</title></head><body><ul>{rows}</ul></body></html>".encode()

    def list_check_times(self):
        return [request.at for request in self.requests if request.path.startswith("/page/")]


def measure_rate(shop, start_round, wait_for_idle):
    """Return the median checks per second within a round, and their range. The first round is a warm-up."""
    rates = []
    for _ in range(ROUNDS + 1):
        before = len(shop.list_check_times())
        start_round()
        wait_until(
            lambda expected=before + PAGES: len(shop.list_check_times()) >= expected, 300, interval=0.5
        )
        times = shop.list_check_times()[before:]
        rates.append((len(times) - 1) / (times[-1] - times[0]))
        wait_for_idle()
    return statistics.median(rates[1:]), f"({min(rates[1:]):.1f} to {max(rates[1:]):.1f})"


@contextmanager
def run_changedetection(directory, urls):
    port, data = find_free_port(), directory
    program = install_from_pypi(PEER) / "bin" / "changedetection.io"
    command = [program, "-C", "-d", data, "-h", "127.0.0.1", "-p", str(port)]
    command += ["-l", "ERROR", *(word for url in urls for word in ("-u", url))]
    env = os.environ | {"DISABLE_VERSION_CHECK": "true", "ALLOW_IANA_RESTRICTED_ADDRESSES": "true"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
        try:
            wait_until(lambda: is_listening(port), 120)
            key = json.loads((data / "changedetection.json").read_text())["settings"]["application"]
            headers = {"x-api-key": key["api_access_token"]}
            yield lambda: requests.get(f"http://127.0.0.1:{port}/api/v1/watch?recheck_all=1", headers=headers)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def measure_pages(deployment, report_figure, with_peer=True):
    with Shop() as shop:
        urls = [f"{shop.url}/page/{number}" for number in range(PAGES)]
        for number, url in enumerate(urls):
            deploy_detector("page", url, f"page-{number}", {"response_command": "", "notify": True})
        completed_query = "SELECT count(*) AS total FROM ctx0_trigger_events WHERE status = 'completed'"

        def wait_for_idle():
            wait_until(
                lambda: (
                    deployment.run_sql(completed_query)[0]["total"]
                    == len(shop.list_check_times()) - 2 * PAGES
                ),
                120,
                interval=1,
            )
            time.sleep(7)

        with deployment.run_up():
            time.sleep(10)
            own_rate, spread = measure_rate(
                shop,
                lambda: deployment.run_sql("UPDATE ctx0_schedules SET next_run_at = now()"),
                wait_for_idle,
            )
        report_figure(f"bot0: {PAGES} changing pages", f"{own_rate:.1f} checks/s {spread}")
        if with_peer:
            shop.requests.clear()
            with run_changedetection(deployment.workspace / "peer", urls) as check_all:
                wait_until(lambda: len(shop.list_check_times()) >= PAGES, 300, interval=1)
                time.sleep(5)
                peer_rate, spread = measure_rate(shop, check_all, lambda: time.sleep(5))
            report_figure(f"{PEER}: the same", f"{peer_rate:.1f} checks/s {spread}")
            report_figure("bot0 against it", f"{own_rate / peer_rate:.2f}x")
