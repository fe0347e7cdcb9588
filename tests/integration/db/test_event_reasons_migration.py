"""Migration 0015 converts the text of `reason` into columns."""

from uuid import uuid4

from bot0_dagster.db import schema

HOLD_REASONS = ("paused", "no model", "budget", "digest", "loop")
# The status, reason and breaker_id before the migration, and the hold_reason and finished_by after it.
CASES = [
    *((("held", reason, None), (reason, None)) for reason in HOLD_REASONS),
    (("held", "provider outage: local:stub is unavailable.", uuid4()), ("outage", None)),
    (("pending", "provider outage: local:stub is unavailable.", uuid4()), (None, None)),
    (("failed", "budget", None), (None, None)),
    (("completed", None, None), (None, None)),
    (("completed", "handed to digest 01234567", None), (None, "digest")),
    (("cancelled", "cancelled by a user", None), (None, "user")),
    (("cancelled", "its run was terminated", None), (None, None)),
]
INSERT_TRIGGER = "INSERT INTO ctx0_triggers (user_id, name, type) SELECT id, 'a', 'manual' FROM users"
INSERT_EVENT = """
    INSERT INTO ctx0_trigger_events (user_id, trigger_id, type, payload, status, reason, breaker_id)
    SELECT user_id, id, 'item', '1', %s, %s, %s FROM ctx0_triggers
"""


def test_migration_fills_the_new_columns_and_keeps_the_reasons(deployment):
    deployment.run_sql("DROP DATABASE IF EXISTS event_reasons")
    deployment.run_sql("CREATE DATABASE event_reasons")
    url = deployment.database_url.removesuffix("postgres") + "event_reasons"
    with schema.open_migration(url) as (connection, upgrade):
        upgrade("0014")
        connection.execute(INSERT_TRIGGER)
        connection.cursor().executemany(INSERT_EVENT, [before for before, _ in CASES])
        upgrade("0015")
        columns = "status, reason, breaker_id, hold_reason, finished_by"
        rows = connection.execute(f"SELECT {columns} FROM ctx0_trigger_events ORDER BY seq").fetchall()
    assert rows == [before + after for before, after in CASES]
