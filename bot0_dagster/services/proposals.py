"""The deploys and edits that a model requests. It sees the dry run, but only a person can apply them."""

from dataclasses import dataclass, replace
from typing import Literal

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import escape_non_ascii, to_storable, truncate_end
from bot0_dagster.db import proposals, triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.options import Fields
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import (
    ConfirmationRequest,
    DefinitionPlan,
    DryRunSummary,
    OperationPlan,
    OperationResult,
)
from bot0_dagster.models.state import State
from bot0_dagster.models.trigger import Definition, Trigger
from bot0_dagster.services import deploy, deploy_definition, permission_summary, proposed_operations
from bot0_dagster.services.dry_runs import DryRun
from bot0_dagster.services.harmless_edits import is_harmless_edit
from bot0_dagster.sources import registry

_MAX_EVENTS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class AppliedDefinition(deploy.DeployResult):
    """`dry_run` and `state` are None, since the proposal has already shown them in truncated form."""

    applied: Literal[True] = True


type ProposalResult = AppliedDefinition | OperationResult | ConfirmationRequest


def submit_definition(
    principal: Principal,
    definition: Definition,
    existing: Trigger | None,
    state: State | None,
    reseed: bool | None,
) -> AppliedDefinition | ConfirmationRequest:
    """Apply a harmless edit, or else store a proposal. A dry run with a risk is itself proposed first."""
    deploy.check_reseed_choice(definition, existing, state, reseed)
    needs_dry_run = deploy.needs_dry_run(definition, existing, state, reseed)
    if needs_dry_run and (risk := definition.source.get_dry_run_risk()):
        plan = replace(_build_plan(definition, existing, state), reseed=reseed)
        return _store_proposal(principal, definition, existing, "dry_run", f"its dry run {risk}", {}, plan)
    return _run_and_submit(principal, definition, existing, state, reseed)


def approve_proposal(principal: Principal, request: Approval) -> ProposalResult | None:
    """Apply `request`, or return None if it is not pending. An approved dry run returns the next request."""
    if not (plan := proposals.decide_proposal(request.id, "approved")):
        return None
    try:
        if isinstance(plan, OperationPlan):
            return proposed_operations.apply_operation(principal, request.tool, plan)
        return _apply_plan(principal, plan, is_dry_run=request.tool == "dry_run")
    except BaseException:
        proposals.reopen_proposal(request.id)
        raise


def deny_proposal(request: Approval, reason: str | None = None) -> bool:
    """Return whether `request` was still pending."""
    return proposals.decide_proposal(request.id, "denied", reason and to_storable(reason)) is not None


def summarize_dry_run(dry_run: DryRun) -> DryRunSummary:
    events = [exact_json.dumps([event.type, event.payload]) for event in dry_run.events[:_MAX_EVENTS_SHOWN]]
    return DryRunSummary(
        events_found=len(dry_run.events),
        first_events=[truncate_end(event, 1000) for event in events],
        fires_again=bool(dry_run.repeated_events),
        newState=truncate_end(dry_run.state.text, 1000),
        log=truncate_end(dry_run.log, 2000),
    )


def format_arguments(arguments: Json) -> str:
    """Format all of a proposal's `arguments` in ASCII, so that no invisible or look-alike character hides."""
    lines = []
    for section, values in filter(lambda item: item[1], arguments.items()):
        lines.append(f"{section.replace('_', ' ').capitalize()}:")
        for name, value in values.items():
            text = value if isinstance(value, str) else exact_json.dumps(value)
            value_lines = [escape_non_ascii(line) for line in text.strip("\n").split("\n")]
            separator = "\n    | " if len(value_lines) > 1 else " "
            lines.append(f"  {name.replace('_', ' ')}:{separator}{separator.join(value_lines)}")
    return "\n".join(lines)


def _run_and_submit(
    principal: Principal,
    definition: Definition,
    existing: Trigger | None,
    state: State | None,
    reseed: bool | None,
) -> AppliedDefinition | ConfirmationRequest:
    """The dry run cannot write files, since a script could otherwise add itself to agents/."""
    proposal = deploy.build_proposal(
        principal, definition, existing, state, reseed, sandbox_policy=SandboxPolicy.UNCONFIRMED
    )
    definition, dry_run = proposal.definition, proposal.dry_run
    if existing and not dry_run and is_harmless_edit(existing, definition):
        return _apply_proposal(principal, proposal)
    plan, details = _build_plan(definition, existing, proposal.state), dict[str, Json]()
    if dry_run:
        events = [[event.type, event.payload, event.dedupe_key] for event in dry_run.events]
        plan = replace(
            plan,
            seeding=proposal.seeding,
            events=events,
            filtered_count=dry_run.filtered_count,
            log=dry_run.log,
        )
        details["dry_run"] = summarize_dry_run(dry_run)
    if proposal.state:
        origin = (
            "as the dry run left it, so what that found will not fire" if proposal.seeding else "as given"
        )
        effect = ", and the ids that it has seen are forgotten" if existing else ""
        details["state"] = {"is set": origin + effect, "to": truncate_end(proposal.state.text, 1000)}
    action = "edit" if existing else "deploy"
    reason = "it changes what the trigger does or reports" if existing else "it would run unattended"
    return _store_proposal(principal, definition, existing, action, reason, details, plan)


def _apply_plan(
    principal: Principal, plan: DefinitionPlan, *, is_dry_run: bool
) -> AppliedDefinition | ConfirmationRequest:
    definition = registry.parse_definition(plan.definition)
    existing = triggers.get_trigger_by_name(principal, definition.name)
    if _parse_fingerprint(plan.existing) != _parse_fingerprint(_build_fingerprint(existing)):
        raise Bot0Error(f"{definition.name} has changed since this was asked. Deny it, and ask again.")
    state = State.parse(plan.state, "The state") if plan.state else None
    if is_dry_run:
        return _run_and_submit(principal, definition, existing, state, plan.reseed)
    if existing and plan.seeding and existing.fire_count != plan.fire_count:
        # The events that have fired since would be new to the proposed state, so seed again.
        proposal = deploy.build_proposal(
            principal, definition, existing, None, True, sandbox_policy=SandboxPolicy.CONFIRMED
        )
        return _apply_proposal(principal, proposal)
    events = [NewEvent(*event) for event in plan.events]
    dry_run = DryRun(events, state, [], plan.log, 0, plan.filtered_count) if state else None
    return _apply_proposal(principal, deploy.Proposal(definition, existing, dry_run, state, plan.seeding))


def _apply_proposal(principal: Principal, proposal: deploy.Proposal) -> AppliedDefinition:
    result = replace(deploy.apply_proposal(principal, proposal), dry_run=None, state=None)
    return AppliedDefinition(**vars(result))


def _store_proposal(
    principal: Principal,
    definition: Definition,
    existing: Trigger | None,
    action: str,
    reason: str,
    details: dict[str, Json],
    plan: DefinitionPlan,
) -> ConfirmationRequest:
    defaults = registry.get_default_fields()
    before = defaults | (existing.to_fields() if existing else deploy_definition.get_default_placement())
    after = defaults | definition.to_fields()
    changes = {name: value for name, value in after.items() if value != before.get(name)}
    replaced = {name: truncate_end(exact_json.dumps(before[name]), 200) for name in changes if existing}
    permissions = permission_summary.summarize_permissions(definition)
    arguments = {"changes": changes, "replaces": replaced, "powers": permissions, **details}
    request = proposals.insert_proposal(
        principal, trigger_name=definition.name, action=action, reason=reason, arguments=arguments, plan=plan
    )
    return ConfirmationRequest(request=request)


def _build_plan(definition: Definition, existing: Trigger | None, state: State | None) -> DefinitionPlan:
    return DefinitionPlan(
        definition=definition.to_fields(),
        existing=_build_fingerprint(existing),
        fire_count=existing.fire_count if existing else 0,
        state=state.text if state else None,
    )


def _build_fingerprint(trigger: Trigger | None) -> str | None:
    return exact_json.dumps([trigger.id, trigger.to_fields()]) if trigger else None


def _parse_fingerprint(fingerprint: str | None) -> tuple[str, Fields] | None:
    """An option that the fingerprint lacks, such as one that a later release added, has its default."""
    if fingerprint is None:
        return None
    trigger_id, fields = exact_json.loads(fingerprint)
    return trigger_id, exact_json.loads(exact_json.dumps(registry.get_default_fields())) | fields
