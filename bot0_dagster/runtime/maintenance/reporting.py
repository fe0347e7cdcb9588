"""Sends notifications and alerts, and reports attempts and health to Dagster."""

from bot0_dagster.notifications import sender
from bot0_dagster.orchestration.asset_reporter import AssetReporter
from bot0_dagster.services import diagnostics
from bot0_dagster.services.periodic_task import PeriodicTask


def build_tasks() -> list[PeriodicTask]:
    reporter = AssetReporter()
    return [
        PeriodicTask([sender.deliver_outbox], interval_seconds=2, topic="notifications"),
        PeriodicTask([diagnostics.enqueue_silence_alerts], interval_seconds=10),
        PeriodicTask([reporter.report_attempts], interval_seconds=2),
        PeriodicTask(
            [reporter.sync_partitions, reporter.report_health], interval_seconds=10, topic="triggers"
        ),
    ]
