"""Listing and closing improvement notes."""

from dataclasses import dataclass, replace
from uuid import UUID

from bot0_dagster.db import database, triggers
from bot0_dagster.models.improvement_note import ImprovementNote, NoteStatus
from bot0_dagster.models.principal import Principal
from bot0_dagster.services.id_prefix import find_by_id_prefix
from bot0_dagster.services.triggers import find_trigger


@dataclass(frozen=True, kw_only=True)
class TriggerNote(ImprovementNote):
    """An improvement note with the name of its trigger."""

    trigger: str


def list_notes(
    principal: Principal, name: str | None = None, include_closed: bool = False
) -> list[TriggerNote]:
    """Return the notes of the trigger `name`, or by default of all triggers, oldest first."""
    trigger_name = find_trigger(principal, name).name if name else None
    return [
        note
        for note in map(TriggerNote.from_json, triggers.list_notes(principal))
        if trigger_name in (None, note.trigger) and (include_closed or note.status == "open")
    ]


def find_note(principal: Principal, note_id: str) -> TriggerNote:
    notes = list_notes(principal, include_closed=True)
    return find_by_id_prefix(
        "note", note_id, lambda low, high: [note for note in notes if low <= UUID(note.id) <= high]
    )


def close_note(principal: Principal, note_id: str, status: NoteStatus) -> TriggerNote:
    note = find_note(principal, note_id)
    with database.transaction():
        if trigger := triggers.lock_trigger(find_trigger(principal, note.trigger).id):
            updated = [
                replace(item, status=status) if item.id == note.id else item
                for item in trigger.improvement_notes
            ]
            triggers.update_trigger(trigger.id, improvement_notes=updated)
    return replace(note, status=status)
