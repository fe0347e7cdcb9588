"""The routes that define, show and control triggers."""

from typing import Annotated

from fastapi import Query

from bot0_dagster.common import exact_json
from bot0_dagster.models.options import Fields
from bot0_dagster.models.poll import Poll, PollReport
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.state import State
from bot0_dagster.models.trigger_views import TriggerSummary
from bot0_dagster.services import deploy, diagnostics, events, inline_runs, triggers
from bot0_dagster.services.dry_runs import DryRunReport
from bot0_dagster.services.trigger_details import get_trigger_details
from bot0_dagster.sources.webhook.options import WebhookSource
from bot0_dagster.web import request_bodies
from bot0_dagster.web.api.routing import Limit, create_router
from bot0_dagster.web.api.trigger_schemas import (
    AppliedDeploy,
    PausedTriggerModel,
    RotatedSecret,
    TriggerModel,
    UnconfirmedDeploy,
)
from bot0_dagster.web.authentication import CurrentPrincipal

router = create_router()


@router.get("/triggers")
def list_triggers(principal: CurrentPrincipal) -> list[TriggerSummary]:
    return triggers.list_triggers(principal)


@router.post("/triggers")
def deploy_trigger(
    principal: CurrentPrincipal, body: request_bodies.Deploy
) -> AppliedDeploy | UnconfirmedDeploy:
    """Create a trigger of any type, or replace the definition of the one with that name."""
    proposal = deploy.propose_deploy(principal, body.get_changes(), _parse_state(body), body.reseed)
    return _apply_if_confirmed(principal, proposal, body.confirm)


@router.get("/triggers/{name}", response_model=TriggerModel)
def get_trigger(principal: CurrentPrincipal, name: str) -> Fields:
    return get_trigger_details(principal, name).to_fields()


@router.patch("/triggers/{name}")
def edit_trigger(
    principal: CurrentPrincipal, name: str, body: request_bodies.Edit
) -> AppliedDeploy | UnconfirmedDeploy:
    proposal = deploy.propose_edit(principal, name, body.get_changes(), _parse_state(body), body.reseed)
    return _apply_if_confirmed(principal, proposal, body.confirm)


@router.delete("/triggers/{name}")
def delete_trigger(principal: CurrentPrincipal, name: str) -> triggers.DeletedTrigger:
    return triggers.delete_trigger(triggers.find_trigger(principal, name))


@router.post("/triggers/{name}/pause", response_model=PausedTriggerModel)
def pause_trigger(principal: CurrentPrincipal, name: str) -> Fields:
    warnings = triggers.pause_trigger(triggers.find_trigger(principal, name).id)
    return get_trigger_details(principal, name).to_fields() | {"warnings": warnings}


@router.post("/triggers/{name}/resume", response_model=TriggerModel)
def resume_trigger(principal: CurrentPrincipal, name: str) -> Fields:
    triggers.resume_trigger(triggers.find_trigger(principal, name).id)
    return get_trigger_details(principal, name).to_fields()


@router.post("/triggers/{name}/reset-state", response_model=TriggerModel)
def reset_state(principal: CurrentPrincipal, name: str) -> Fields:
    triggers.reset_state(triggers.find_polled_trigger(principal, name).id)
    return get_trigger_details(principal, name).to_fields()


@router.post("/triggers/{name}/dry-run")
def dry_run_trigger(principal: CurrentPrincipal, name: str) -> DryRunReport:
    return triggers.dry_run_trigger(principal, triggers.find_polled_trigger(principal, name)).build_report()


@router.post("/triggers/{name}/poll")
def poll_trigger(principal: CurrentPrincipal, name: str) -> PollReport:
    return triggers.poll_trigger(triggers.find_polled_trigger(principal, name)).build_report()


@router.post("/triggers/{name}/test")
def test_trigger(
    principal: CurrentPrincipal,
    name: str,
    body: request_bodies.Sample | None = None,
    event: str | None = None,
    event_type: Annotated[str | None, Query(alias="type")] = None,
    live: bool = False,
) -> inline_runs.SimulationResult:
    """Run the response once, on a sample. Unless `live`, tools with side effects are simulated."""
    payload = body.payload if body else None
    return inline_runs.run_test(
        principal, name, event_id=event, payload=payload, event_type=event_type, is_live=live
    )


@router.post("/triggers/{name}/run")
def run_trigger(
    principal: CurrentPrincipal, name: str, body: request_bodies.Run | None = None
) -> inline_runs.RunResult:
    """Run the trigger manually, and wait for its output."""
    return inline_runs.run_trigger(principal, name, body.arguments if body else [])


@router.post("/triggers/{name}/rotate")
def rotate_secret(principal: CurrentPrincipal, name: str) -> RotatedSecret:
    trigger = triggers.find_trigger(principal, name)
    return RotatedSecret(secret=trigger.get_source(WebhookSource).rotate_secret(trigger))


@router.get("/triggers/{name}/why")
def explain_trigger(principal: CurrentPrincipal, name: str) -> list[diagnostics.Finding]:
    return diagnostics.diagnose_trigger(triggers.find_trigger(principal, name))


@router.get("/triggers/{name}/polls")
def list_polls(principal: CurrentPrincipal, name: str, limit: Limit = 20) -> list[Poll]:
    return events.list_polls(principal, name, limit)


def _parse_state(body: request_bodies.DefinitionBody) -> State | None:
    if body.initial_state is None:
        return None
    return State.parse(exact_json.dumps(body.initial_state), "initial_state")


def _apply_if_confirmed(
    principal: Principal, proposal: deploy.Proposal, is_confirmed: bool
) -> AppliedDeploy | UnconfirmedDeploy:
    if proposal.needs_confirmation and not is_confirmed:
        return UnconfirmedDeploy(**vars(proposal.build_report()), applied=False)
    return AppliedDeploy(**vars(deploy.apply_proposal(principal, proposal)), applied=True)
