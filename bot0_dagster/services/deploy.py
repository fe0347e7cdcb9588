"""Deploys and edits. Each is first a proposal, which a person can review before it is applied."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal
from uuid import UUID

from bot0_dagster.agent_files import references
from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import format_count
from bot0_dagster.db import database, polls, seen_ids, triggers, users
from bot0_dagster.errors import Bot0Error, NoModelError
from bot0_dagster.models.options import Fields
from bot0_dagster.models.poll import Poll, SandboxPolicy
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.providers import get_response_model
from bot0_dagster.models.response import AgentResponse
from bot0_dagster.models.state import EMPTY_STATE, State
from bot0_dagster.models.trigger import Definition, Trigger, TriggerStatus
from bot0_dagster.notifications.sender import NO_TARGET_WARNING
from bot0_dagster.services import composio, permission_summary
from bot0_dagster.services import daemons as daemon_service
from bot0_dagster.services.deploy_definition import (
    build_deploy_definition,
    build_edit_definition,
    is_retyped,
    reject_retyping,
)
from bot0_dagster.services.dry_runs import DryRun, DryRunReport, run_dry_run
from bot0_dagster.services.triggers import find_trigger, parse_trigger_state

StateOrigin = Literal["seeded", "given", "kept"]


class ReseedChoiceError(Bot0Error):
    """The source has changed, and `reseed` does not say whether to keep the state."""

    code = "reseed_choice_required"


@dataclass(frozen=True, kw_only=True)
class ProposalReport:
    # The fields that differ from the existing trigger's. Empty for a new trigger.
    changed: list[str]
    dry_run: DryRunReport | None
    powers: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class DeployResult(ProposalReport):
    """A field that does not apply to the trigger's source is None."""

    id: UUID
    name: str
    type: str
    status: TriggerStatus
    cwd: str
    created: bool
    url: str | None
    secret: str | None
    composio_trigger_id: str | None
    composio_slug: str | None
    state_origin: StateOrigin | None
    state: Json
    next_run_at: datetime | None
    cron_timezone: str
    warnings: list[str]


@dataclass(frozen=True)
class Proposal:
    definition: Definition
    existing: Trigger | None
    dry_run: DryRun | None = None
    # The state that replaces the trigger's, if any.
    state: State | None = None
    # Whether the dry run's events count as already seen.
    seeding: bool = False

    @property
    def changed_fields(self) -> list[str]:
        return self.definition.list_changed_fields(self.existing)

    @property
    def needs_confirmation(self) -> bool:
        """A person confirms a new trigger, new detection code, and a change to what may happen unattended."""
        if self.dry_run or not self.existing:
            return True
        before, after = self.existing.to_fields(), self.definition.to_fields()
        guarded = (item for item in self.definition.list_declarations() if item.option.needs_confirmation)
        return any(item.get_value(before) != item.get_value(after) for item in guarded)

    @property
    def state_origin(self) -> StateOrigin | None:
        if not self.definition.is_polled:
            return None
        return "seeded" if self.seeding else "given" if self.state else "kept"

    def build_report(self) -> ProposalReport:
        return ProposalReport(
            changed=self.changed_fields if self.existing else [],
            dry_run=self.dry_run.build_report() if self.dry_run else None,
            powers=permission_summary.summarize_permissions(self.definition),
        )


def propose_deploy(
    principal: Principal, fields: Fields, initial_state: State | None = None, reseed: bool | None = None
) -> Proposal:
    """Propose a whole definition. It replaces that of a trigger with the same name, whose state is kept."""
    definition, existing = build_deploy_definition(principal, fields)
    state = initial_state if reseed or not existing else None
    return build_proposal(
        principal, definition, existing, state, reseed, sandbox_policy=SandboxPolicy.CONFIRMED
    )


def propose_edit(
    principal: Principal, name: str, changes: Fields, state: State | None = None, reseed: bool | None = None
) -> Proposal:
    definition, existing = build_edit_definition(principal, name, changes)
    return build_proposal(
        principal, definition, existing, state, reseed, sandbox_policy=SandboxPolicy.CONFIRMED
    )


def build_proposal(
    principal: Principal,
    definition: Definition,
    existing: Trigger | None,
    state: State | None,
    reseed: bool | None,
    *,
    sandbox_policy: SandboxPolicy,
) -> Proposal:
    """Check `definition` against remote services, and dry-run it if its detection is new or changed."""
    if existing:
        reject_retyping(existing, type(definition.source))
    if (state or reseed) and not definition.is_polled:
        raise Bot0Error(f"A {definition.type} trigger has no state.")
    if (toolkit := definition.permissions.toolkit) and "toolkit" in definition.list_changed_fields(existing):
        composio.validate_toolkit(toolkit)
    definition = definition.source.prepare_definition(principal, definition, existing)
    if not needs_dry_run(definition, existing, state, reseed):
        return Proposal(definition, existing)
    run_from = partial(run_dry_run, principal, definition, sandbox_policy=sandbox_policy)
    if state:
        return Proposal(definition, existing, run_from(state, None), state)
    if reseed or not (existing and existing.is_polled):
        dry_run = run_from(EMPTY_STATE, None)
        return Proposal(definition, existing, dry_run, dry_run.state, seeding=True)
    check_reseed_choice(definition, existing, state, reseed)
    return Proposal(definition, existing, run_from(parse_trigger_state(existing), existing.id))


def needs_dry_run(
    definition: Definition, existing: Trigger | None, state: State | None, reseed: bool | None
) -> bool:
    if not definition.is_polled:
        return False
    if state or reseed or not existing or _outdates_state(definition, existing):
        return True
    # The nested options of a detector all affect what a poll reports.
    return definition.source.parent_field in definition.list_changed_fields(existing)


def check_reseed_choice(
    definition: Definition, existing: Trigger | None, state: State | None, reseed: bool | None
) -> None:
    """Raise ReseedChoiceError if the state would be outdated, and neither `state` nor `reseed` is given."""
    if state or reseed is not None or not (existing and existing.is_polled and definition.is_polled):
        return
    if _outdates_state(definition, existing):
        raise ReseedChoiceError(
            f"This changes what {existing.name} watches, so its state may no longer apply. Add --reseed to "
            "start from the source's current content, or --keep-state (reseed: false) to continue from the "
            "last poll."
        )


def apply_proposal(principal: Principal, proposal: Proposal) -> DeployResult:
    definition, existing = proposal.definition, proposal.existing
    for directory in (path for path in definition.permissions.paths if path.endswith("/")):
        with suppress(OSError):
            Path(directory).mkdir(parents=True, exist_ok=True)
    activation = definition.source.deploy_trigger(
        principal, existing, lambda: _save_proposal(principal, proposal)
    )
    trigger = find_trigger(principal, definition.name)
    warnings = list_warnings(principal, trigger) + activation.warnings
    if existing and existing.source.kind != definition.source.kind:
        warnings += existing.source.release_trigger(existing)
    return DeployResult(
        **vars(proposal.build_report()),
        id=trigger.id,
        name=trigger.name,
        type=trigger.type,
        status=trigger.status,
        cwd=trigger.cwd,
        created=not existing,
        url=trigger.source.get_url(trigger),
        secret=activation.secret,
        composio_trigger_id=trigger.composio_trigger_id,
        composio_slug=trigger.to_fields().get("composio_slug"),
        state_origin=proposal.state_origin,
        state=exact_json.loads(trigger.state_text) if trigger.is_polled else None,
        next_run_at=trigger.next_run_at,
        cron_timezone=trigger.cron_timezone,
        warnings=warnings,
    )


def list_warnings(principal: Principal, trigger: Trigger) -> list[str]:
    """Return the conditions that currently prevent `trigger` from receiving or processing events."""
    warnings = trigger.source.list_warnings(trigger)
    if isinstance(trigger.response, AgentResponse):
        try:
            get_response_model(trigger)
        except NoModelError as error:
            warnings.append(f"{error} Until then its events are held.")
    needs_target = trigger.notify or trigger.permissions.permission_mode == "ask"
    if needs_target and not users.get_current_user(principal).notify_urls:
        warnings.append(NO_TARGET_WARNING)
    warnings += permission_summary.list_permission_warnings(trigger)
    daemon = daemon_service.find_daemon(trigger.target_daemon_id)
    # An agent file's references are checked when it is parsed.
    if daemon.local and not trigger.file:
        warnings += _list_broken_references(principal, trigger)
    if not daemon.online:
        warnings.append("Its daemon is not running. Start it with `bot0 up`.")
    return warnings


def _list_broken_references(principal: Principal, trigger: Trigger) -> list[str]:
    # A subagent may be a deployed trigger, which has no file.
    fields: Fields = {**trigger.permissions.to_fields(), "agents": []}
    warnings = [warning for _, warning in references.find_problems(fields, Path(trigger.cwd))]
    return warnings + [
        f"It may call the agent {name}, but no trigger has that name."
        for name in trigger.permissions.agents
        if not triggers.get_trigger_by_name(principal, name)
    ]


def _outdates_state(definition: Definition, existing: Trigger) -> bool:
    is_moved = definition.source.depends_on_cwd and definition.cwd != existing.cwd
    return is_moved or existing.source.get_state_key() != definition.source.get_state_key()


def _save_proposal(principal: Principal, proposal: Proposal) -> Trigger:
    definition, existing = proposal.definition, proposal.existing
    with database.transaction():
        trigger_id = _update_row(definition, existing) if existing else _insert_row(principal, definition)
        if proposal.state and proposal.dry_run:
            _replace_state(trigger_id, proposal.state, proposal.dry_run, proposal.seeding)
        return find_trigger(principal, str(trigger_id))


def _insert_row(principal: Principal, definition: Definition) -> UUID:
    if trigger_id := triggers.insert_trigger(principal, definition):
        return trigger_id
    raise Bot0Error(f"A trigger named {definition.name} was deployed meanwhile. Try again.")


def _update_row(definition: Definition, existing: Trigger) -> UUID:
    current, now = triggers.lock_trigger(existing.id), triggers.get_database_time()
    if not current or existing.list_changed_fields(current):
        raise Bot0Error(f"{existing.name} was changed or deleted meanwhile. Try again.")
    if changed_fields := {*definition.list_changed_fields(current)}:
        triggers.save_definition(current.id, definition, current)
    if "target_daemon_id" in changed_fields:
        triggers.update_trigger(current.id, home_daemon_id=None)
    if is_retyped(current, type(definition.source)):
        triggers.update_trigger(current.id, composio_trigger_id=None)
        triggers.replace_schedule(current.id, definition)
    elif definition.is_scheduled and changed_fields & {"cron_expression", "cron_timezone"}:
        # A poll that is already due still runs, but the new schedule has missed no slot.
        next_run_at = now if current.due_at <= now else definition.cron.get_next_slot(now)
        triggers.set_next_run_time(current.id, next_run_at)
    return current.id


def _replace_state(trigger_id: UUID, state: State, dry_run: DryRun, is_seeding: bool) -> None:
    events = dry_run.events
    sample = {"type": events[-1].type, "payload": events[-1].payload} if events else None
    triggers.revise_trigger(trigger_id, state=state, sample_event=sample)
    seen_ids.delete_seen_ids(trigger_id)
    if is_seeding:
        seen_ids.mark_events_seen(trigger_id, events)
        poll = Poll(
            outcome="seeded",
            summary=f"Seeded, skipping {format_count(len(events), 'event')}.",
            started_at=triggers.get_database_time(),
            log=dry_run.log,
            filtered_count=dry_run.filtered_count,
        )
        polls.insert_poll(trigger_id, poll)
