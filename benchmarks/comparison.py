"""The same trials for each system, from sending an event to the model's receipt of it."""

import itertools
import json
import random
import re
import statistics
import time

from benchmarks import sender
from benchmarks.peers.bot0 import Bot0, Bot0WithNoUi
from benchmarks.peers.n8n import N8n, N8nAgent
from benchmarks.peers.prefect import Prefect
from benchmarks.peers.stock import StockDagster
from benchmarks.usage import measure_cores, measure_megabytes
from tests.support.servers import Model
from tests.support.waiting import wait_until

PEERS = {
    "bot0": Bot0,
    "no-ui": Bot0WithNoUi,
    "n8n": N8n,
    "n8n-agent": N8nAgent,
    "prefect": Prefect,
    "stock": StockDagster,
}
IN_FLIGHT = 20


class Trials:
    def __init__(self, peer):
        self.peer, self.model = peer, peer.model
        self._numbers, self._rng = itertools.count(), random.Random(0)

    def send_events(self, count):
        """Send `count` events, and return their numbers and the start time."""
        numbers, peer = list(itertools.islice(self._numbers, count)), self.peer
        if hasattr(peer, "send_events"):
            started_at = time.time()
            peer.send_events(numbers)
        else:
            requests = {number: sender.build_request(*peer.build_delivery(number)) for number in numbers}
            started_at = time.time()
            assert len(sender.send_all(peer.port, requests)) == count
        return numbers, started_at

    def get_receipt_times(self, count=0):
        """Wait for `count` requests, and return the time at which the model first received each number."""
        wait_until(lambda: len(self.model.requests) >= count, 240)
        requests = reversed(self.model.requests)
        return {int(re.search(r"item-(\d+)", json.dumps(one.body))[1]): one.at for one in requests}

    def measure_startup(self):
        started_at = time.time()
        self.peer.start_processes()
        wait_until(self.peer.is_ready, 300, interval=0.1)
        return time.time() - started_at

    def measure_delays(self, count, pause):
        """Return the delay of each of `count` events, in milliseconds."""
        self.model.requests.clear()
        sent = {}
        for done in range(count):
            [number], started_at = self.send_events(1)
            sent[number] = started_at
            pause(done + 1)
        received = self.get_receipt_times(count)
        return [1000 * (received[number] - started_at) for number, started_at in sent.items()]

    def measure_lone_delays(self):
        """Send each event after every run has ended, at a random phase of any polling loop."""
        return self.measure_delays(
            8, lambda done: (self.get_receipt_times(done), time.sleep(self._rng.uniform(13, 18)))
        )

    def measure_steady_delays(self):
        started_at = time.time()
        return self.measure_delays(150, lambda done: time.sleep(max(started_at + done / 5 - time.time(), 0)))

    def measure_burst_rate(self):
        self.model.requests.clear()
        _, started_at = self.send_events(self.peer.burst_size)
        rate = self.peer.burst_size / (
            max(self.get_receipt_times(self.peer.burst_size).values()) - started_at
        )
        time.sleep(15)
        return rate

    def measure_recovery(self):
        """Return how many acknowledged events reach the model within 60 s of a restart, and how soon."""
        self.model.delay = 3
        self.send_events(IN_FLIGHT)
        time.sleep(1.5)
        self.peer.kill_processes()
        self.model.requests.clear()
        started_at = time.time()
        self.measure_startup()
        wait_until(
            lambda: len(self.get_receipt_times()) == IN_FLIGHT or time.time() > started_at + 60,
            90,
            interval=0.5,
        )
        received = self.get_receipt_times()
        return len(received), max(received.values(), default=started_at) - started_at


def measure_peer(root, report_figure, kind):
    with Model() as model, kind(root / "contender", model) as peer:
        _run_trials(Trials(peer), lambda label, figure: report_figure(f"{peer.name}: {label}", figure))


def _run_trials(trials, report_figure):
    peer = trials.peer
    first = trials.measure_startup()
    time.sleep(30)
    used = measure_cores(peer.list_processes, 60)
    report_figure("idle", f"{measure_megabytes(peer.list_processes()):.0f} MB, {used:.3f} core")
    if peer.name == Bot0WithNoUi.name:
        return
    first_event, *lone_delays = trials.measure_lone_delays()
    report_figure(
        "a lone event",
        f"{statistics.median(lone_delays):,.0f} ms (worst {max(lone_delays):,.0f}, first {first_event:,.0f})",
    )
    rates = sorted(trials.measure_burst_rate() for _ in range(3 if peer.burst_size > 100 else 1))
    report_figure(
        f"a burst of {peer.burst_size:,}",
        f"{statistics.median(rates):.2f}/s ({rates[0]:.1f} to {rates[-1]:.1f})",
    )
    if rates[0] > 5:
        steady_delays = trials.measure_steady_delays()
        p95 = statistics.quantiles(steady_delays, n=20)[-1]
        report_figure("at 5 a second", f"{statistics.median(steady_delays):.1f} ms (p95 {p95:.0f})")
    resumed_count, seconds = trials.measure_recovery()
    report_figure(
        f"{IN_FLIGHT} in flight at a kill -9",
        f"{resumed_count} answered" + f", in {seconds:.1f} s" * bool(resumed_count),
    )
    peer.kill_processes()
    report_figure("start to healthy", f"{trials.measure_startup():.1f} s (the very first {first:.1f})")
