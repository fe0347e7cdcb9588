"""Restores the files that an event's agent changed."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.agent.undo.file_journal import lock_path
from bot0_dagster.agent.undo.undo_plan import UndoStep, plan_undo, undo_change
from bot0_dagster.db import file_changes, overview, triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import Principal
from bot0_dagster.services.daemons import find_daemon
from bot0_dagster.services.events import find_event


@dataclass(frozen=True, kw_only=True)
class UndoStepReport:
    path: str
    action: str
    # Why the file no longer matches what the agent wrote.
    conflict: str | None
    skipped: bool


@dataclass(frozen=True, kw_only=True)
class UndoReport:
    event_id: UUID
    applied: bool
    steps: list[UndoStepReport]


@dataclass(frozen=True)
class UndoPlan:
    event_id: UUID
    trigger_id: UUID
    force: bool
    steps: Sequence[UndoStep]

    @property
    def digest(self) -> str:
        """Identifies the steps, so that a confirmation applies only to those that were shown."""
        return hashlib.sha256(
            ascii([(step.change.id, step.describe_plan()) for step in self.steps]).encode()
        ).hexdigest()

    def build_report(self, is_applied: bool) -> UndoReport:
        steps = [
            UndoStepReport(
                path=str(step.change.path),
                action=step.describe(),
                conflict=step.conflict,
                skipped=step.is_skipped,
            )
            for step in self.steps
        ]
        return UndoReport(event_id=self.event_id, applied=is_applied, steps=steps)


def can_undo(event_id: UUID) -> bool:
    return bool(file_changes.list_changes(event_id))


def plan_event_undo(principal: Principal, event_id: str, force: bool) -> UndoPlan:
    """Return the steps that revert the event's changes. `force` includes files that were modified later."""
    event = overview.get_event_details(find_event(principal, event_id).id)
    if event.status == "running":
        raise Bot0Error(
            f"Event {event_id} is running. Wait for it, or stop it with `bot0 cancel {event_id}`."
        )
    changes = file_changes.list_changes(event.id)
    if not changes and (daemon_ids := file_changes.list_other_daemon_ids(event.id)):
        label = find_daemon(daemon_ids[0]).label
        raise Bot0Error(f"Event {event_id} changed files on the daemon {label}. Run `bot0 undo` there.")
    return UndoPlan(event.id, event.trigger_id, force, plan_undo(changes, force))


def apply_undo(plan: UndoPlan, shown_digest: str | None = None) -> None:
    """Apply `plan`, unless its digest differs from `shown_digest`.

    The writes do not fire the event's own trigger, whose agent would modify the files again.
    """
    if shown_digest not in (None, plan.digest):
        raise Bot0Error("The files changed while you were deciding. Nothing was restored: try again.")
    trigger = triggers.get_trigger(plan.trigger_id)
    for change in (step.change for step in plan.steps if not step.is_skipped):
        with lock_path(change.path):
            with trigger.source.ignore_own_writes(trigger, change.paths) if trigger else nullcontext():
                undo_change(change)
            file_changes.mark_undone(change)
