"""Returns work to the queue when its process has died, its hold has ended or its deadline has passed."""

from bot0_dagster.db import polls
from bot0_dagster.execution import attempt_runner, digest_builder, holds, outcome_reports
from bot0_dagster.services.periodic_task import PeriodicTask


def build_tasks() -> list[PeriodicTask]:
    # Each is a few short queries, so they share a thread and a connection.
    functions = [
        polls.release_orphaned_leases,
        attempt_runner.recover_abandoned_claims,
        holds.release_holds,
        outcome_reports.expire_approvals,
        digest_builder.enqueue_due_digests,
    ]
    return [PeriodicTask(functions, interval_seconds=2)]
