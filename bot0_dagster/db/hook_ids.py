"""Queries on the ids in hook URLs. A trigger receives deliveries at its `id`, and at its `hook_id` if set."""

from uuid import UUID

from bot0_dagster.db import database


def find_other_owner(hook_id: UUID, trigger_id: UUID | None) -> UUID | None:
    """Return the id of any user's trigger, other than `trigger_id`, that has `hook_id` in its URL."""
    rows = database.fetch_unconfined_rows(
        """
        SELECT id FROM ctx0_triggers
        WHERE (id = %(hook_id)s OR hook_id = %(hook_id)s) AND id IS DISTINCT FROM %(trigger_id)s
        """,
        hook_id=hook_id,
        trigger_id=trigger_id,
    )
    return rows[0]["id"] if rows else None
