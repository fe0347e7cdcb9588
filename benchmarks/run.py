"""Measures bot0 beside its peers. Run it alone on the machine: python -m benchmarks.run [NAME ...]"""

import multiprocessing
import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import attempts, comparison, floors, pages, polls, scale, stalls, watch, webhooks
from tests.support.deployment import Deployment, is_bot0_variable

BENCHMARKS = {
    "floors": floors.measure_layers,
    "attempts": attempts.measure_attempts,
    "polls": polls.measure_polls,
    "typescript": polls.measure_typescript,
    "pages": pages.measure_pages,
    "watch": watch.measure_watch,
    "webhooks": webhooks.measure_webhooks,
    "stalls": stalls.measure_stalls,
    "usual": partial(scale.measure_scale, triggers=500, events=100_000, payload_bytes=100_000),
    "large": partial(scale.measure_scale, triggers=5000, events=1_000_000, payload_bytes=1_000_000),
}


def report_figure(label, figure):
    print(f"{label:<58}{figure}", flush=True)


def run_benchmark(name, root):
    """Run the benchmark `name` in this process, with its own home under `root`."""
    if name in comparison.PEERS:
        return comparison.measure_peer(root, report_figure, comparison.PEERS[name])
    deployment = Deployment(root)
    for variable in filter(is_bot0_variable, list(os.environ)):
        del os.environ[variable]
    os.environ["BOT0_HOME"] = str(deployment.home)
    os.chdir(deployment.workspace)
    BENCHMARKS[name](deployment, report_figure)


def main(names):
    if unknown := set(names) - {*comparison.PEERS, *BENCHMARKS}:
        sys.exit(
            f"There is no benchmark {min(unknown)}. Choose from: {' '.join([*comparison.PEERS, *BENCHMARKS])}"
        )
    report_figure(
        "machine", f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    )
    for name in names or [*comparison.PEERS, *BENCHMARKS]:
        with tempfile.TemporaryDirectory() as root:
            process = multiprocessing.get_context("spawn").Process(
                target=run_benchmark, args=[name, Path(root)]
            )
            process.start()
            process.join()
            if process.exitcode:
                report_figure(name, "failed")


if __name__ == "__main__":
    main(sys.argv[1:])
