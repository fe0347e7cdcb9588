"""Only one maintenance process works on a home."""

import subprocess
import sys

from filelock import FileLock

from bot0_dagster.runtime.maintenance import process as maintenance
from bot0_dagster.system import waiting
from tests.support.waiting import wait_until


def test_second_process_waits_for_the_lock(deployment):
    def has_heartbeat():
        return deployment.run_sql("SELECT 1 FROM ctx0_daemons WHERE last_heartbeat_at IS NOT NULL")

    deployment.run_sql("UPDATE ctx0_daemons SET last_heartbeat_at = NULL")
    lock = FileLock(deployment.home / maintenance.LOCK_FILE)
    lock.acquire()
    code = f"import {maintenance.__name__} as module; print(flush=True); module.run_maintenance()"
    options = {"cwd": deployment.workspace, "env": deployment.env, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **options) as process:
        try:
            process.stdout.readline()
            assert not waiting.wait_until(has_heartbeat, timeout=2, interval=0.1)
            lock.release()
            wait_until(has_heartbeat)
        finally:
            process.kill()
            deployment.run_sql("UPDATE ctx0_daemons SET last_heartbeat_at = NULL")
