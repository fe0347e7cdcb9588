"""For a Dagster deployment of your own: a sensor that launches your job for each event of a trigger."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

import dagster as dg
from pydantic import PrivateAttr

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import claims, overview, polls, triggers
from bot0_dagster.execution import attempt_runner
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, Claim, StatusTransition
from bot0_dagster.models.overview import EventDetails
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.response import ExternalResponse
from bot0_dagster.orchestration import naming
from bot0_dagster.orchestration.compat import runs
from bot0_dagster.orchestration.compat.sensor_state import is_preview
from bot0_dagster.services.triggers import find_trigger
from bot0_dagster.sources.polling.engine import poller

EVENT_TAG = "bot0/event"
_ATTEMPT_TAG = "bot0/session"


class TriggerEvent(dg.ConfigurableResource["TriggerEvent"]):
    """The event that launched this run."""

    _event: EventDetails = PrivateAttr()

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        if not (context.run and EVENT_TAG in context.run.tags):
            raise dg.Failure(f"This run has no tag {EVENT_TAG}, so it has no event.")
        self._event = overview.get_event_details(UUID(context.run.tags[EVENT_TAG]))

    @property
    def id(self) -> str:
        return str(self._event.id)

    @property
    def type(self) -> str:
        return self._event.type

    @property
    def payload(self) -> Json:
        return self._event.payload


def trigger_sensor(name: str, *, job: Any, minimum_interval_seconds: int = 5) -> dg.SensorDefinition:
    """From the first tick, `job` replaces the response of the trigger `name`. A tick also polls it if due."""

    def evaluate_trigger(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        if is_preview(context):
            yield dg.SkipReason(f"Preview: each event of {name} launches a run.")
            return
        trigger = find_trigger(OPERATOR, name)
        if not isinstance(trigger.response, ExternalResponse):
            triggers.update_trigger(trigger.id, external=True)
        # A claim has no run if the tick that made it was lost.
        claims_without_run = []
        for claim in claims.list_external_claims(trigger.id):
            if run := runs.find_latest_run(context.instance, {_ATTEMPT_TAG: str(claim.session_id)}):
                _commit_run_outcome(claim, run)
            else:
                claims_without_run.append(claim)
        if trigger.is_polled:
            polls.release_orphaned_leases()
            with suppress(poller.NotPolledError):
                poller.poll_trigger(trigger.id, scheduled=True)
        for claim in [*claims_without_run, *claims.claim_external_events(trigger)]:
            attempt_id = str(claim.session_id)
            tags = {naming.TRIGGER_TAG: trigger.name, EVENT_TAG: str(claim.id), _ATTEMPT_TAG: attempt_id}
            yield dg.RunRequest(attempt_id, tags=tags)

    return dg.SensorDefinition(
        name=f"bot0_{naming.slugify_name(name)}",
        evaluation_fn=evaluate_trigger,
        job=job,
        minimum_interval_seconds=minimum_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _commit_run_outcome(claim: Claim, run: dg.DagsterRun) -> None:
    """Give the event the outcome of `run`, unless the run is unfinished or Dagster will retry it."""
    if not run.is_finished or runs.will_retry(run):
        return
    summary = f"Run {run.run_id} of {run.job_name}: {run.status.value.lower()}."
    if run.is_success:
        transition = StatusTransition("completed")
    else:
        transition = StatusTransition("failed" if run.is_failure else "cancelled", summary)
    attempt_runner.commit_outcome(AttemptOutcome(claim, transition, AttemptResult(output=summary)))
