"""Deletes old, finished rows in batches. Spend and unfinished or failed events are never deleted."""

from datetime import timedelta

from bot0_dagster.db import database

_BATCH_SIZE = 2000
_MIN_DELIVERY_ID_AGE = timedelta(days=7)

# The deletable rows of each table. Attempts come first, since deleting an event updates its attempts.
_HISTORY_CONDITIONS = {
    "ctx0_sessions": """
        finished_at < now() - %(age)s
        AND NOT EXISTS (SELECT FROM ctx0_trigger_events WHERE id = t.event_id
                        AND status NOT IN ('completed', 'cancelled'))
        AND NOT EXISTS (SELECT FROM ctx0_triggers WHERE id = t.trigger_id AND rate_count > 0
                        AND t.started_at > now() - make_interval(secs => rate_seconds))
    """,
    "ctx0_trigger_events": "status IN ('completed', 'cancelled') AND finished_at < now() - %(age)s",
    "ctx0_notifications": "coalesce(sent_at, CASE kind WHEN 'alert' THEN created_at END) < now() - %(age)s",
    "ctx0_proposals": "expires_at < now() - %(age)s",
}
# A poll may report the same id indefinitely, so ids expire only for triggers that have no schedule.
_DELIVERY_ID_CONDITION = """
    seen_at < now() - %(age)s
    AND trigger_id IN (SELECT id FROM ctx0_triggers WHERE schedule_id IS NULL)
"""
_POLL_CONDITION = """
    started_at < now() - %(age)s
    AND id < (SELECT max(id) FROM ctx0_trigger_polls WHERE trigger_id = t.trigger_id)
"""


def prune_history(max_event_age: timedelta, max_poll_age: timedelta) -> None:
    for table, condition in _HISTORY_CONDITIONS.items():
        delete_in_batches(table, condition, max_event_age)
    delete_in_batches("ctx0_seen_ids", _DELIVERY_ID_CONDITION, max(max_event_age, _MIN_DELIVERY_ID_AGE))
    delete_in_batches("ctx0_trigger_polls", _POLL_CONDITION, max_poll_age)


def delete_in_batches(table: str, condition: str, age: timedelta) -> None:
    """Delete the rows `t` of `table` that match `condition`. Locked rows, as during a replay, are skipped."""
    batch = f"SELECT ctid FROM {table} t WHERE {condition} LIMIT {_BATCH_SIZE} FOR UPDATE OF t SKIP LOCKED"
    while database.execute(f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({batch}))", age=age) == _BATCH_SIZE:
        pass
