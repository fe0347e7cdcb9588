"""Operations on an existing trigger: lookup, pause, resume, reset, poll and delete."""

import difflib
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

from bot0_dagster.agent_files import discovery
from bot0_dagster.common.text import to_storable
from bot0_dagster.config import get_settings
from bot0_dagster.db import (
    claims,
    daemons,
    database,
    deletion,
    events,
    load_errors,
    polls,
    seen_ids,
    triggers,
)
from bot0_dagster.errors import Bot0Error, NotFoundError
from bot0_dagster.models import agent_file, improvement_note
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.models.source import UnavailableSource
from bot0_dagster.models.state import EMPTY_STATE, State
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.models.trigger_views import TriggerSummary
from bot0_dagster.services.daemons import find_daemon, require_local_daemon
from bot0_dagster.sources.polling.options import PolledSource

# Most commands import this module, so the polling engine is imported only by the functions that run it.
if TYPE_CHECKING:
    from bot0_dagster.services.dry_runs import DryRun
    from bot0_dagster.sources.polling.engine.poller import CommittedPoll


@dataclass(frozen=True, kw_only=True)
class DeletedTrigger:
    id: UUID
    name: str
    # The number of its events that were unfinished.
    cancelled_events: int
    warnings: list[str]


def find_trigger(principal: Principal, name: str) -> Trigger:
    """Return the trigger whose name or id is `name`."""
    if trigger := triggers.get_trigger_by_name(principal, agent_file.normalize_name(to_storable(name))):
        return trigger
    if principal == OPERATOR and (path := discovery.find_agent_file(get_settings().workspace, name)):
        cause = load_errors.get_load_error(path) or "`bot0 up` loads it."
        raise NotFoundError(f"{path} is not loaded yet. {cause}")
    suggestions = difflib.get_close_matches(name, [item.name for item in list_triggers(principal)], 1)
    hint = f"Did you mean {suggestions[0]}?" if suggestions else "`bot0 list` shows them all."
    raise NotFoundError(f"No trigger is named {name!r}. {hint}")


def find_polled_trigger(principal: Principal, name: str) -> Trigger:
    trigger = find_trigger(principal, name)
    if isinstance(trigger.source, UnavailableSource):
        raise Bot0Error(" ".join(trigger.source.list_warnings(trigger)))
    if not trigger.is_polled:
        raise Bot0Error(f"{trigger.name} is a {trigger.type} trigger, which has no polls and no state.")
    return trigger


def list_triggers(principal: Principal) -> list[TriggerSummary]:
    return triggers.list_trigger_summaries(principal)


def reject_if_file_defined(trigger: Trigger) -> None:
    """Raise Bot0Error if an agent file still defines `trigger`, since a reload would revert a change."""
    if not trigger.file:
        return
    if trigger.source_daemon_id == daemons.get_local_daemon().id:
        is_defined = Path(trigger.file.path).exists()
    else:
        is_defined = trigger.is_enabled and not find_daemon(str(trigger.source_daemon_id)).gone
    if is_defined:
        raise Bot0Error(f"{trigger.name} is defined by {trigger.file.path}. Change that file instead.")


def pause_trigger(trigger_id: UUID) -> list[str]:
    """Stop the polls, hold the pending events, and return any warnings. Running attempts continue."""
    triggers.revise_trigger(trigger_id, status="paused")
    events.sync_pause_holds()
    trigger = triggers.get_trigger(trigger_id)
    return trigger.source.release_trigger(trigger) if trigger else []


def resume_trigger(trigger_id: UUID) -> None:
    """Activate the trigger with its stored state, clear its errors, and release its held events."""
    if not (trigger := triggers.get_trigger(trigger_id)):
        return
    if trigger.file and not trigger.is_enabled:
        raise Bot0Error(f"{trigger.file.path} is gone, or says `enabled: false`.")
    trigger.source.resume_trigger(trigger, partial(_activate_trigger, trigger_id))
    events.sync_pause_holds()


def parse_trigger_state(trigger: Trigger) -> State:
    return State.parse(trigger.state_text, "The stored state")


def set_state(trigger_id: UUID, state: State) -> None:
    triggers.revise_trigger(trigger_id, state=state)


def reset_state(trigger_id: UUID) -> None:
    """Empty the state and delete the seen ids, so that every item can fire again."""
    with database.transaction():
        set_state(trigger_id, EMPTY_STATE)
        seen_ids.delete_seen_ids(trigger_id)


def dry_run_trigger(principal: Principal, trigger: Trigger) -> DryRun:
    """Run the stored, and therefore confirmed, detection on the stored state. Nothing is saved."""
    from bot0_dagster.services.dry_runs import run_dry_run

    state = parse_trigger_state(trigger)
    return run_dry_run(principal, trigger, state, trigger.id, sandbox_policy=SandboxPolicy.CONFIRMED)


def poll_trigger(trigger: Trigger) -> CommittedPoll:
    """Poll immediately, or as soon as a poll that is in progress has ended."""
    from bot0_dagster.sources.polling.engine import poller

    require_local_daemon(trigger)
    poll_timeout = trigger.source.timeout_seconds if isinstance(trigger.source, PolledSource) else 0
    deadline = time.monotonic() + poll_timeout + 5
    while True:
        polls.release_orphaned_leases()
        try:
            return poller.poll_trigger(trigger.id, scheduled=False)
        except poller.PollInProgressError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def count_unfinished_events(trigger_id: UUID) -> int:
    return len(events.list_unfinished_ids(trigger_id))


def delete_trigger(trigger: Trigger) -> DeletedTrigger:
    reject_if_file_defined(trigger)
    # If the deletion is interrupted, the trigger remains paused and keeps its unfinished events.
    triggers.revise_trigger(trigger.id, status="paused")
    deletion.delete_history(trigger.id)
    # A claim locks events before their trigger. This uses the opposite order, so claims are excluded.
    with claims.lock_claims(trigger.target_daemon_id):
        triggers.lock_trigger(trigger.id)
        cancelled_count = count_unfinished_events(trigger.id)
        deletion.delete_trigger(trigger.id)
    warnings = trigger.source.release_trigger(trigger)
    return DeletedTrigger(
        id=trigger.id, name=trigger.name, cancelled_events=cancelled_count, warnings=warnings
    )


def _activate_trigger(trigger_id: UUID) -> None:
    with database.transaction():
        trigger = triggers.lock_trigger(trigger_id)
        if not trigger or trigger.status == "active":
            return
        if next_run_at := trigger.source.get_resume_time(trigger, triggers.get_database_time()):
            triggers.set_next_run_time(trigger_id, next_run_at)
        triggers.revise_trigger(
            trigger_id,
            status="active",
            consecutive_failures=0,
            last_error=None,
            error_log=[],
            improvement_notes=improvement_note.resolve_detection_notes(trigger.improvement_notes),
        )
