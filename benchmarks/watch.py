"""From a file's write to the model, and what a large watched tree costs."""

import statistics
import time
from functools import partial

from benchmarks.usage import list_processes, measure_cores
from bot0_dagster.sources.file_watch.watcher import Watcher
from tests.support.in_process import load_agent_file
from tests.support.servers import Model
from tests.support.waiting import wait_until

DEBOUNCE = 0.5
FILES = 100_000
IDLE_SECONDS = 180


def measure_watch(deployment, report_figure):
    model = Model()
    deployment.write_env(**model.settings)
    for number in range(FILES):
        deployment.write_file(f"tree/{number // 100}/{number}.txt", "x")
    with deployment.run_up() as process:
        time.sleep(10)
        without = measure_cores(partial(list_processes, deployment, process), IDLE_SECONDS / 3)
        path = deployment.write_agent(
            "reader", f"trigger: {{type: watch, paths: tree, debounce: {DEBOUNCE}}}"
        )
        wait_until(lambda: deployment.run_sql("SELECT 1 FROM ctx0_triggers"), 60, interval=1)
        time.sleep(15)
        added = measure_cores(partial(list_processes, deployment, process), IDLE_SECONDS) - without
        report_figure(f"bot0: watching {FILES:,} files, idle", f"{added:.3f} core more than {without:.3f}")
        delays = []
        for number in range(8):
            expected, written = len(model.requests) + 1, time.time()
            deployment.write_file(f"tree/{number}/new.txt", "x")
            wait_until(lambda expected=expected: len(model.requests) == expected)
            delays.append(model.requests[-1].at - written - DEBOUNCE)
            time.sleep(12.3)
        first, *rest = delays
        figure = f"{statistics.median(rest):.3f} s (worst {max(rest):.3f}, first {first:.3f})"
        report_figure("bot0: write to model, past the debounce, median", figure)
    watcher, started = Watcher(load_agent_file(path)), time.perf_counter()
    watcher.scan_paths()
    report_figure(f"bot0: a rescan of {FILES:,} files", f"{time.perf_counter() - started:.1f} s")
