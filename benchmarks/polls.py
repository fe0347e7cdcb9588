"""Many idle triggers, how late polls start, and what a TypeScript poll costs."""

import random
import statistics
import subprocess
import time
from functools import partial

from benchmarks.peers.base import install_package
from benchmarks.usage import list_processes, measure_cores
from tests.support.dagster_ui import Sensor, list_sensor_names
from tests.support.in_process import deploy_script, poll_trigger, store_trigger
from tests.support.waiting import wait_until

TRIGGERS = 1000
QUIET = "import json, sys; print(json.dumps({'fired': False, 'newState': json.load(open(sys.argv[2]))}))"
TSX = "tsx@4"
TYPESCRIPT = """
import { readFileSync } from "fs";
interface State { polls?: number }
const state: State = JSON.parse(readFileSync(process.argv[process.argv.indexOf("--state") + 1], "utf8"));
console.log(JSON.stringify({ fired: false, newState: { polls: (state.polls ?? 0) + 1 } }));
"""

rng = random.Random(0)


def measure_delays(deployment, names):
    """Make triggers due at one moment, and return how late each poll started."""
    [row] = deployment.run_sql("SELECT now() + make_interval(secs => %s) AS due", rng.uniform(7, 12))
    deployment.run_sql(
        """UPDATE ctx0_schedules SET next_run_at = %s
           WHERE id IN (SELECT schedule_id FROM ctx0_triggers WHERE name = ANY(%s))""",
        row["due"],
        names,
    )
    query = "SELECT started_at FROM ctx0_trigger_polls WHERE scheduled_at = %s AND outcome = 'quiet'"
    wait_until(lambda: len(deployment.run_sql(query, row["due"])) == len(names), 300, interval=2)
    return [(one["started_at"] - row["due"]).total_seconds() for one in deployment.run_sql(query, row["due"])]


def measure_polls(deployment, report_figure):
    names = [store_trigger(f"idle-{number}", script=QUIET).name for number in range(TRIGGERS)]
    with deployment.run_up() as process:
        wait_until(lambda: len(list_sensor_names(deployment)) > TRIGGERS, 60, interval=2)
        time.sleep(10)
        report_figure(
            f"bot0: {TRIGGERS:,} idle triggers",
            f"{measure_cores(partial(list_processes, deployment, process), 120):.3f} core",
        )
        lone = [measure_delays(deployment, [name])[0] for name in names[:5]]
        report_figure("bot0: a lone due poll starts, worst of 5", f"{max(lone):.3f} s late")
        report_figure(
            f"bot0: {TRIGGERS:,} due together, the last starts",
            f"{max(measure_delays(deployment, names)):.1f} s late",
        )
        deployment.deploy_script("one-more", "--notify")
        deployed_at = time.time()
        Sensor.from_trigger(deployment, "one-more")
        report_figure("bot0: one more deploy shows in Dagster's UI", f"{time.time() - deployed_at:.1f} s")


def measure_typescript(deployment, report_figure):
    """A whole poll, with its lease, its sandbox and its commit, against only running the script."""
    directory = install_package(TSX, ["npm", "install", "--prefix", ".", TSX])
    (directory / "detect.ts").write_text(TYPESCRIPT)
    (directory / "state.json").write_text("{}")
    deploy_script("typescript", TYPESCRIPT, script_name="detect.ts")
    command = ["npx", "--offline", "tsx", "detect.ts", "--state", "state.json"]

    def run_poll():
        assert poll_trigger("typescript").outcome == "quiet"

    def run_tsx():
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    own, other = (
        statistics.median(measure_milliseconds(one) for _ in range(21)) for one in (run_poll, run_tsx)
    )
    report_figure(
        "a TypeScript poll", f"{own:.0f} ms, against {other:.0f} ms for npx tsx: {other / own:.1f}x"
    )


def measure_milliseconds(action):
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)
