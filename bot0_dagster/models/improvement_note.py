"""Improvement notes: a failure of a trigger, with a diagnosis and a suggested fix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Literal, Self
from uuid import UUID, uuid4

from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import OMIT_IF_NONE, Json
from bot0_dagster.models.poll import ErrorLogEntry

Phase = Literal["detection", "response"]
Author = Literal["bot0", "agent"]
NoteStatus = Literal["open", "dismissed", "resolved"]


@dataclass(frozen=True, kw_only=True)
class ImprovementNote:
    """An item of ctx0_triggers.improvement_notes."""

    id: str
    timestamp: str
    sessionId: str | None = None
    daemonId: str | None = None
    phase: Phase
    error: str = ""
    diagnosis: str = ""
    suggestedFix: str = ""
    status: NoteStatus = "open"
    author: Author = "agent"
    # Only a note on failed polls has these two.
    errorLog: list[ErrorLogEntry] | None = field(default=None, metadata=OMIT_IF_NONE)
    script: str | None = field(default=None, metadata=OMIT_IF_NONE)

    @classmethod
    def from_json(cls, stored: dict[str, Json]) -> Self:
        values = {item.name: stored[item.name] for item in fields(cls) if item.name in stored}
        if error_log := values.get("errorLog"):
            values["errorLog"] = [ErrorLogEntry.from_json(entry) for entry in error_log]
        return cls(**values)


def create_note(
    author: Author,
    phase: Phase,
    error: str,
    diagnosis: str,
    fix: str,
    daemon_id: UUID,
    session_id: UUID | None = None,
) -> ImprovementNote:
    return ImprovementNote(
        id=str(uuid4()),
        timestamp=datetime.now(UTC).isoformat(),
        sessionId=str(session_id) if session_id else None,
        daemonId=str(daemon_id),
        phase=phase,
        error=error,
        diagnosis=diagnosis,
        suggestedFix=fix,
        author=author,
    )


def append_note(notes: Sequence[ImprovementNote], note: ImprovementNote) -> list[ImprovementNote]:
    """Return `notes` with `note` at the end. A note by bot0 replaces bot0's open note of the same phase.

    At the limit one note is evicted: closed before open, an agent's before bot0's, and then the oldest.
    """
    kept = [old for old in notes if note.author == "agent" or not _is_open_bot0_note(old, note.phase)]
    if len(kept) >= limits.NOTES:
        kept.remove(min(kept, key=lambda old: (old.status == "open", old.author == "bot0")))
    return [*kept, note]


def resolve_detection_notes(notes: Sequence[ImprovementNote]) -> list[ImprovementNote]:
    """Return `notes` with bot0's open notes on failed polls set to `resolved`."""
    return [
        replace(note, status="resolved") if _is_open_bot0_note(note, "detection") else note for note in notes
    ]


def _is_open_bot0_note(note: ImprovementNote, phase: Phase) -> bool:
    return (note.author, note.phase, note.status) == ("bot0", phase, "open")
