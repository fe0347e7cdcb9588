"""Keeps this daemon's row current, and takes over the triggers of daemons that have failed."""

from bot0_dagster.db import daemons
from bot0_dagster.services import failover
from bot0_dagster.services.periodic_task import PeriodicTask


def build_tasks() -> list[PeriodicTask]:
    return [
        PeriodicTask([daemons.record_heartbeat], interval_seconds=2),
        PeriodicTask([daemons.publish_settings], interval_seconds=10),
        PeriodicTask([failover.take_over_triggers], interval_seconds=2),
    ]
