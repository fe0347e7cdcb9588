"""Records an attempt that ran in a terminal as a Dagster run."""

from bot0_dagster.common.text import truncate_end
from bot0_dagster.db import attempts
from bot0_dagster.models.attempt import AttemptSummary
from bot0_dagster.orchestration import dagster_home, jobs, naming
from bot0_dagster.orchestration.compat import runs


def record_run(attempt: AttemptSummary) -> str:
    """Create a finished run for `attempt`, link the attempt to it, and return its id."""
    assert attempt.event_id
    detail = truncate_end(attempt.error or attempt.output, jobs.MAX_DETAIL_CHARS)
    run_id = runs.create_finished_run(
        dagster_home.write_instance_config(overwrite=False),
        jobs.respond,
        run_config=jobs.build_run_config([attempt.event_id]),
        tags={naming.TRIGGER_TAG: attempt.trigger_name},
        start_message="Run manually, in a terminal.",
        end_message=f"{attempt.trigger_name}: event {attempt.event_id} {attempt.status}: {detail}",
        has_failed=attempt.status == "failed",
    )
    attempts.set_run_id(attempt.event_id, run_id)
    return run_id
