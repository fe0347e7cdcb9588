"""Half an hour of polls, webhooks and files with short retention: python -m benchmarks.soak [MINUTES]"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.usage import list_processes, measure_megabytes
from tests.chaos.workload import Workload
from tests.support.deployment import Deployment

READINGS = 6
USAGE = """
    SELECT pg_database_size(current_database()) / 2^20 AS size,
           (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') AS connections
"""


def main(minutes=30):
    with tempfile.TemporaryDirectory() as root:
        deployment = Deployment(Path(root))
        workload = Workload([deployment], deployment.host, BOT0_KEEP_EVENTS="1m", BOT0_KEEP_POLLS="1m")
        with deployment.run_up() as process, workload:
            print("minute  answered  memory MB  connections  database MB")
            for reading in range(1, READINGS + 1):
                time.sleep(60 * float(minutes) / READINGS)
                [usage] = deployment.run_sql(USAGE)
                minute, memory = (
                    reading * float(minutes) / READINGS,
                    measure_megabytes(list_processes(deployment, process), "Pss_Anon"),
                )
                figures = f"{memory:11.0f}{usage['connections']:13}{usage['size']:13.1f}"
                print(f"{minute:6g}{len(workload.model.requests):10,}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
