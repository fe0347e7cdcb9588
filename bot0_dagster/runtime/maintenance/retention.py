"""Deletes expired rows, and the temporary directories of dead processes."""

from bot0_dagster.db import daemons, retention
from bot0_dagster.orchestration.compat import pruning
from bot0_dagster.services.periodic_task import PeriodicTask
from bot0_dagster.system import temporary_directories

_MIN_INTERVAL_SECONDS = 10.0


def build_tasks() -> list[PeriodicTask]:
    functions = [temporary_directories.delete_orphaned_directories, prune_history]
    return [PeriodicTask(functions, interval_seconds=3600)]


def prune_history() -> float:
    """Delete the expired rows. Return the seconds until the next run: a tenth of the shorter retention."""
    limits = daemons.get_shared_limits()
    retention.prune_history(limits.keep_events, limits.keep_polls)
    pruning.prune_dagster_tables(limits.keep_polls)
    return max(min(limits.keep_events, limits.keep_polls).total_seconds() / 10, _MIN_INTERVAL_SECONDS)
