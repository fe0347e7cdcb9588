"""Two external assets and a health check for each trigger, and the one executable asset, `replay`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from uuid import UUID

import dagster as dg

from bot0_dagster.db import database, overview, users
from bot0_dagster.db.served_triggers import AssetTrigger
from bot0_dagster.errors import Bot0Error, NotFoundError
from bot0_dagster.models.cron import resolve_timezone
from bot0_dagster.models.overview import TriggerHealth
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import definitions
from bot0_dagster.services import events

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

TRIGGER_PARTITIONS = "bot0_triggers"
_HEALTH_CHECK = "health"


def _get_local_timezone() -> str:
    with suppress(Bot0Error):
        return resolve_timezone(None)
    return "UTC"


@dg.asset(
    group_name="bot0",
    partitions_def=dg.MultiPartitionsDefinition(
        {
            "day": dg.DailyPartitionsDefinition("2027-01-01", timezone=_get_local_timezone(), end_offset=1),
            "trigger": dg.DynamicPartitionsDefinition(name=TRIGGER_PARTITIONS),
        }
    ),
    backfill_policy=dg.BackfillPolicy.single_run(),
    config_schema={"all": dg.Field(bool, False, description="Also replay completed and cancelled events.")},
    output_required=False,
)
def replay(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
    """Queues the failed and held events of these triggers and days again, as `bot0 replay` does."""
    include_finished = definitions.get_asset_config(context)["all"]
    queued_count = 0
    for partition_key in context.partition_keys:
        day, _, trigger_label = partition_key.partition("|")
        user_name, _, trigger_name = trigger_label.rpartition("/")
        principal = Principal(users.find_user_id(user_name)) if user_name else OPERATOR
        with suppress(NotFoundError), database.confine(principal):
            queued_count += events.replay_events(
                principal, trigger_name, day=date.fromisoformat(day), include_finished=include_finished
            )
    yield dg.MaterializeResult(metadata={"queued": queued_count})


@cache
def build_replay_job() -> dg.JobDefinition:
    return definitions.build_implicit_asset_job([replay])


def build_health_job(trigger_assets: Sequence[dg.AssetsDefinition]) -> dg.JobDefinition:
    """Dagster shows only the checks that are in a job."""
    return definitions.build_asset_job(
        naming.HEALTH_JOB, dg.AssetSelection.all_asset_checks(), trigger_assets
    )


def get_asset_key(trigger_id: UUID, trigger_name: str, kind: naming.AssetKind) -> dg.AssetKey:
    return dg.AssetKey(naming.get_asset_key_path(trigger_id, trigger_name, kind))


def get_check_key(trigger_id: UUID, trigger_name: str) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(get_asset_key(trigger_id, trigger_name, "response"), _HEALTH_CHECK)


def build_check_result(trigger: TriggerHealth) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=get_asset_key(trigger.id, trigger.name, "response"),
        check_name=_HEALTH_CHECK,
        passed=trigger.health in overview.HEALTHY_STATES,
        description=trigger.health,
        metadata={"error": dg.MetadataValue.text(trigger.error)} if trigger.error else {},
    )


def build_trigger_assets(triggers: Sequence[AssetTrigger]) -> list[dg.AssetsDefinition]:
    if not triggers:
        return []
    asset_specs, check_specs = [], []
    for trigger in triggers:
        source_key = get_asset_key(trigger.id, trigger.name, "source")
        response_key = get_asset_key(trigger.id, trigger.name, "response")
        asset_specs += [
            dg.AssetSpec(source_key, group_name="triggers", description=trigger.description or None),
            dg.AssetSpec(response_key, group_name="triggers", deps=[source_key]),
        ]
        check_specs.append(dg.AssetCheckSpec(_HEALTH_CHECK, asset=response_key))

    @dg.multi_asset_check(name=_HEALTH_CHECK, specs=check_specs, can_subset=True)
    def check_health(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        """The maintenance process also reports each change of a trigger's health."""
        for trigger in overview.list_local_trigger_health():
            if get_check_key(trigger.id, trigger.name) in context.selected_asset_check_keys:
                yield build_check_result(trigger)

    return [definitions.build_external_assets(asset_specs), check_health]
