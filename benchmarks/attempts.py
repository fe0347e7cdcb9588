"""The memory of many attempts that wait on a slow model."""

import time

from benchmarks.usage import list_processes, measure_megabytes
from tests.support.in_process import enqueue_events, store_trigger
from tests.support.servers import Model
from tests.support.waiting import wait_until

ATTEMPTS = 200


def measure_attempts(deployment, report_figure):
    waiting = [store_trigger(f"slow-{number}", response_prompt="Look.") for number in range(ATTEMPTS)]
    with Model() as model:
        deployment.write_env(**model.settings)
        model.delay = 30
        with deployment.run_up() as process:
            time.sleep(15)
            before = measure_megabytes(list_processes(deployment, process))
            for trigger in waiting:
                enqueue_events(trigger, 1)
            wait_until(lambda: len(model.requests) == ATTEMPTS)
            time.sleep(10)
            added = measure_megabytes(list_processes(deployment, process)) - before
    report_figure(f"bot0: {ATTEMPTS} attempts waiting on the model", f"{added:.0f} MB more than idle")
