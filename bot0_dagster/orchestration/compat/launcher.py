"""Launches a run on a warm worker or, if there is no worker pool, as Dagster's default launcher does."""

import time
from typing import override

import dagster as dg

from bot0_dagster.db import daemons
from bot0_dagster.orchestration import naming, run_pipe
from bot0_dagster.orchestration.compat import checks
from bot0_dagster.system import process_identity

with checks.check_imports():
    from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, WorkerStatus
    from dagster._core.storage.tags import GRPC_INFO_TAG

checks.require_attributes(dg.DefaultRunLauncher, "_instance")
checks.require_attributes(dg.DagsterInstance, "report_run_canceling")

_HEARTBEAT_TIMEOUT_SECONDS = 120


@checks.check_overrides
class WarmLauncher(dg.DefaultRunLauncher):
    @override
    def launch_run(self, context: LaunchRunContext) -> None:
        run = context.dagster_run
        local_location = naming.get_location_name(daemons.get_local_daemon().id)
        is_local = run.remote_job_origin and run.remote_job_origin.location_name == local_location
        if not (is_local and run_pipe.submit_run(run.job_name, run.run_id)):
            super().launch_run(context)

    @override
    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished or (GRPC_INFO_TAG in run.tags and run.job_name != naming.RESPOND_JOB):
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        # The job polls its own status. A signal might reach the worker after it has started another run.
        self._instance.report_run_canceling(run)
        return True

    @property
    @override
    def supports_check_run_worker_health(self) -> bool:
        return True

    @override
    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        worker_key = run.tags.get(naming.WORKER_TAG)
        if (worker_key and process_identity.is_process_dead(worker_key)) or self._has_missed_heartbeat(run):
            return CheckRunHealthResult(WorkerStatus.FAILED, "The worker died. Its events are retried.")
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def _has_missed_heartbeat(self, run: dg.DagsterRun) -> bool:
        """Detect a dead worker on another machine. Only the job `respond` records heartbeats."""
        record = self._instance.get_run_record_by_id(run.run_id)
        age_seconds = time.time() - record.update_timestamp.timestamp() if record else 0
        return run.job_name == naming.RESPOND_JOB and age_seconds > _HEARTBEAT_TIMEOUT_SECONDS
