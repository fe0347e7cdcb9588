"""Writes asset events directly to Dagster's event log, since an asset selection would slow every run."""

import logging
import time
from collections.abc import Sequence, Set
from datetime import datetime
from typing import NamedTuple

import dagster as dg

from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import checks, storage

with checks.check_imports():
    from dagster._core.definitions.asset_checks.asset_check_evaluation import (
        AssetCheckEvaluation,
        AssetCheckEvaluationTargetMaterializationData,
    )
    from dagster._core.events import StepMaterializationData

checks.require_attributes(AssetCheckEvaluation, "passed", "description", "target_materialization_data")
checks.require_parameters(dg.EventLogEntry, "error_info", "level", "user_message", "run_id", "timestamp")
checks.require_attributes(
    storage.EventLogStorage,
    *("store_event", "store_event_batch", "get_asset_records", "get_latest_asset_check_execution_by_key"),
    *("get_dynamic_partitions", "add_dynamic_partitions", "delete_dynamic_partition"),
)


class Materialization(NamedTuple):
    event: dg.AssetMaterialization
    time: datetime
    # A run of the job `respond`.
    run_id: str | None


class AssetEventLog:
    def __init__(self) -> None:
        self._storage = storage.open_event_log()

    def store_materializations(self, materializations: Sequence[Materialization]) -> None:
        """All of `materializations` must be of the same asset."""
        event_type = dg.DagsterEventType.ASSET_MATERIALIZATION
        entries = [
            _build_entry(event_type, StepMaterializationData(each.event), each.time.timestamp(), each.run_id)
            for each in materializations
        ]
        self._storage.store_event_batch(entries)

    def store_check_results(self, results: Sequence[dg.AssetCheckResult]) -> None:
        """Each result must name its asset and its check. It targets the asset's latest materialization."""
        targets = self._get_latest_materializations([each.asset_key for each in results if each.asset_key])
        for result in results:
            assert result.asset_key and result.check_name
            evaluation = AssetCheckEvaluation(
                result.asset_key,
                result.check_name,
                result.passed,
                metadata=result.metadata,
                description=result.description,
                target_materialization_data=targets.get(result.asset_key),
            )
            event_type = dg.DagsterEventType.ASSET_CHECK_EVALUATION
            self._storage.store_event(_build_entry(event_type, evaluation, time.time(), run_id=None))

    def get_check_descriptions(self, keys: Sequence[dg.AssetCheckKey]) -> dict[dg.AssetCheckKey, str | None]:
        """Return the description of the latest result of each of `keys` that has a result."""
        executions = self._storage.get_latest_asset_check_execution_by_key(keys) if keys else {}
        return {key: each.evaluation.description for key, each in executions.items() if each.evaluation}

    def replace_partitions(self, definition_name: str, partition_keys: Set[str]) -> None:
        stored_keys = set(self._storage.get_dynamic_partitions(definition_name))
        self._storage.add_dynamic_partitions(definition_name, sorted(partition_keys - stored_keys))
        for key in stored_keys - partition_keys:
            self._storage.delete_dynamic_partition(definition_name, key)

    def _get_latest_materializations(
        self, keys: Sequence[dg.AssetKey]
    ) -> dict[dg.AssetKey, AssetCheckEvaluationTargetMaterializationData]:
        entries = [record.asset_entry for record in self._storage.get_asset_records(keys)] if keys else []
        return {
            entry.asset_key: AssetCheckEvaluationTargetMaterializationData(
                storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
            )
            for entry in entries
            if (latest := entry.last_materialization_record)
        }


def _build_entry(
    event_type: dg.DagsterEventType,
    data: StepMaterializationData | AssetCheckEvaluation,
    timestamp: float,
    run_id: str | None,
) -> dg.EventLogEntry:
    job_name = naming.RESPOND_JOB if run_id else ""
    event = dg.DagsterEvent(event_type.value, job_name, event_specific_data=data)
    return dg.EventLogEntry(  # type: ignore[no-untyped-call]
        None, logging.INFO, "", run_id or "", timestamp, job_name=job_name, dagster_event=event
    )
