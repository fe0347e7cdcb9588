"""Combines many events into one, the digest, whose payload lists them."""

from collections.abc import Sequence
from uuid import UUID

from bot0_dagster.common import limits
from bot0_dagster.db import database, digests, events, triggers
from bot0_dagster.models.event import DigestEntry, NewEvent
from bot0_dagster.models.policies import compute_digest_due_time

# The rest is for the object that wraps the entries.
_MAX_ENTRIES_CHARS = limits.PROMPT_PAYLOAD_CHARS - 100


def enqueue_due_digests() -> None:
    for digest in digests.list_pending_digests():
        if not digest.schedule:
            events.release_held_events(digest.trigger_id, "digest")
            continue
        due_time = compute_digest_due_time(digest.schedule, digest.timezone, digest.first_event_at)
        if due_time <= triggers.get_database_time():
            _enqueue_digests(digest.trigger_id)


def build_digest(entries: Sequence[DigestEntry]) -> NewEvent:
    """Return the digest of `entries`. The images of entry N are renamed N-NAME, and listed in the entry."""
    items = []
    images: dict[str, str] = {}
    for number, entry in enumerate(entries, 1):
        entry_images = {f"{number}-{name}": url for name, url in (entry.images or {}).items()}
        item = {"type": entry.type, "at": entry.created_at, "payload": entry.payload}
        items.append(item | ({"images": list(entry_images)} if entry_images else {}))
        images |= entry_images
    depth = max(entry.depth for entry in entries)
    return NewEvent("digest", {"count": len(items), "events": items}, depth=depth, images=images or None)


def preview_next_digest(trigger_id: UUID) -> NewEvent | None:
    entries = digests.lock_digest_entries(trigger_id, triggers.get_database_time(), _MAX_ENTRIES_CHARS)
    return build_digest(entries) if entries else None


def _enqueue_digests(trigger_id: UUID) -> None:
    """Split the held events into as many digests as it takes for no prompt to be truncated."""
    with database.transaction():
        triggers.lock_against_deletion(trigger_id)
        now = triggers.get_database_time()
        while entries := digests.lock_digest_entries(trigger_id, now, _MAX_ENTRIES_CHARS):
            [digest_id] = events.insert_events(trigger_id, [build_digest(entries)], origin="digest")
            digests.mark_digested(entries, digest_id)
