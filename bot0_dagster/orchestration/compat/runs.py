"""Executes, creates, finds and tags Dagster's runs."""

from collections.abc import Mapping
from pathlib import Path

import dagster as dg

from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import checks

with checks.check_imports():
    from dagster._core.definitions.reconstruct import ReconstructableRepository
    from dagster._core.storage.tags import WILL_RETRY_TAG
    from dagster._grpc.impl import core_execute_run
    from dagster._utils.interrupts import capture_interrupts

checks.require_parameters(core_execute_run, "recon_job", "dagster_run", "instance", "inject_env_vars")
checks.require_attributes(ReconstructableRepository, "for_module", "get_reconstructable_job")
checks.require_attributes(
    dg.DagsterInstance,
    *("from_config", "add_run_tags", "create_run_for_job", "get_runs"),
    *("report_dagster_event", "report_run_canceled"),
)


class RunExecutor:
    """Executes stored runs in this process. Constructing it loads the job `respond`."""

    def __init__(self) -> None:
        self._repository = ReconstructableRepository.for_module(naming.DEFINITIONS_MODULE, naming.REPOSITORY)
        self._respond_job = self._repository.get_reconstructable_job(naming.RESPOND_JOB)
        self._respond_job.get_definition()

    def execute_run(self, instance: dg.DagsterInstance, run_id: str) -> None:
        run = instance.get_run_by_id(run_id)
        if run and run.status == dg.DagsterRunStatus.CANCELING:
            instance.report_run_canceled(run)
        elif run:
            is_respond = run.job_name == naming.RESPOND_JOB
            with capture_interrupts():
                job = (
                    self._respond_job
                    if is_respond
                    else self._repository.get_reconstructable_job(run.job_name)
                )
                for _ in core_execute_run(job, run, instance, inject_env_vars=False):
                    pass


def record_heartbeat(context: dg.OpExecutionContext, worker_key: str) -> None:
    """Tag the run with its worker. That renews the run's update time, which the launcher monitors."""
    context.instance.add_run_tags(context.run.run_id, {naming.WORKER_TAG: worker_key})


def find_latest_run(instance: dg.DagsterInstance, tags: Mapping[str, str]) -> dg.DagsterRun | None:
    return next(iter(instance.get_runs(dg.RunsFilter(tags=tags), limit=1)), None)


def will_retry(run: dg.DagsterRun) -> bool:
    return run.tags.get(WILL_RETRY_TAG) == "true"


def create_finished_run(
    dagster_home: Path,
    job: dg.JobDefinition,
    *,
    run_config: Mapping[str, object],
    tags: Mapping[str, str],
    start_message: str,
    end_message: str,
    has_failed: bool,
) -> str:
    """Store a run of `job` that has started and ended, without executing it. Return its id."""
    end_type = dg.DagsterEventType.RUN_FAILURE if has_failed else dg.DagsterEventType.RUN_SUCCESS
    with dg.DagsterInstance.from_config(str(dagster_home)) as instance:
        run = instance.create_run_for_job(job, run_config=run_config, tags=tags)
        for event_type, message in ((dg.DagsterEventType.RUN_START, start_message), (end_type, end_message)):
            event = dg.DagsterEvent(event_type.value, job.name, message=message)
            instance.report_dagster_event(event, run.run_id)
    return run.run_id
