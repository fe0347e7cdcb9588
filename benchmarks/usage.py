"""The CPU and memory usage of a set of processes."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.peers.base import list_process_tree


def list_processes(deployment, up):
    """Return the process `up`, its descendants and Postgres."""
    return list_process_tree([up.pid, deployment.postgres_pid])


def get_cpu_seconds(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def measure_cores(find_processes, seconds):
    before = get_cpu_seconds(find_processes())
    time.sleep(seconds)
    return (get_cpu_seconds(find_processes()) - before) / seconds


def measure_megabytes(processes, field="Pss"):
    """The proportional set size. Pss_Anon leaves out mapped files."""
    total = 0
    for process in processes:
        with suppress(OSError):
            usage = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += sum(map(int, re.findall(rf"^{field}: +(\d+) kB", usage, re.MULTILINE)))
    return total / 1024
