"""Reports attempts and health to Dagster afterwards and in batches, so that no attempt waits for it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from uuid import UUID

import dagster as dg

from bot0_dagster.db import attempts, database, overview, served_triggers
from bot0_dagster.models.attempt import AttemptMetrics
from bot0_dagster.models.overview import TriggerHealth
from bot0_dagster.orchestration import assets
from bot0_dagster.orchestration.compat.event_log import AssetEventLog, Materialization

_MAX_ATTEMPTS_PER_BATCH = 500
_MAX_CHECKS_PER_BATCH = 100


class AssetReporter:
    def __init__(self) -> None:
        # The health that Dagster shows for each trigger. None means that it must be reported again.
        self._reported_health: dict[UUID, str | None] = {}

    @cached_property
    def _event_log(self) -> AssetEventLog:
        return AssetEventLog()

    def report_attempts(self) -> None:
        """Materialize each trigger's source asset once, and its response asset once for each new attempt."""
        with database.transaction():
            attempts_by_trigger = defaultdict(list)
            for attempt in attempts.take_unreported_attempts(_MAX_ATTEMPTS_PER_BATCH):
                attempts_by_trigger[attempt.trigger_id].append(attempt)
            for trigger_id, batch in attempts_by_trigger.items():
                database.extend_idle_timeout()
                self._event_log.store_materializations([_build_source_materialization(batch[-1])])
                self._event_log.store_materializations([*map(_build_response_materialization, batch)])
                # Dagster shows a check's result only beside the materialization that it targets.
                self._reported_health[trigger_id] = None

    def sync_partitions(self) -> None:
        """Give the asset `replay` one partition for each trigger of every daemon."""
        labels = {trigger.label for trigger in served_triggers.list_asset_triggers(all_daemons=True)}
        self._event_log.replace_partitions(assets.TRIGGER_PARTITIONS, labels)

    def report_health(self) -> None:
        triggers = overview.list_local_trigger_health()
        self._load_reported_health([each for each in triggers if each.id not in self._reported_health])
        changed = [each for each in triggers if self._reported_health[each.id] != each.health]
        batch = changed[:_MAX_CHECKS_PER_BATCH]
        # This comes first, so that an attempt that is reported meanwhile causes another report.
        self._reported_health |= {trigger.id: trigger.health for trigger in batch}
        self._event_log.store_check_results([*map(assets.build_check_result, batch)])

    def _load_reported_health(self, triggers: Sequence[TriggerHealth]) -> None:
        """A trigger with no check counts as healthy, so that its first check comes with its first attempt."""
        keys = {trigger.id: assets.get_check_key(trigger.id, trigger.name) for trigger in triggers}
        descriptions = self._event_log.get_check_descriptions([*keys.values()])
        for trigger_id, key in keys.items():
            self._reported_health.setdefault(trigger_id, descriptions.get(key, "healthy"))


def _build_source_materialization(attempt: AttemptMetrics) -> Materialization:
    key = assets.get_asset_key(attempt.trigger_id, attempt.trigger_name, "source")
    event = dg.AssetMaterialization(key, metadata={"type": attempt.event_type})
    return Materialization(event, attempt.event_created_at, run_id=None)


def _build_response_materialization(attempt: AttemptMetrics) -> Materialization:
    key = assets.get_asset_key(attempt.trigger_id, attempt.trigger_name, "response")
    event = dg.AssetMaterialization(
        key,
        metadata={
            "outcome": attempt.status,
            "completed": int(attempt.status == "completed"),
            "cost_usd": float(attempt.cost_usd or 0),
            "tokens": attempt.input_tokens + attempt.output_tokens,
            "latency_seconds": (attempt.finished_at - attempt.event_created_at).total_seconds(),
            "duration_seconds": (attempt.finished_at - attempt.started_at).total_seconds(),
            "event": str(attempt.event_id),
        },
    )
    return Materialization(event, attempt.finished_at, attempt.run_id)
