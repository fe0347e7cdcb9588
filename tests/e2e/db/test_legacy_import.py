"""Databases that hold ctx0_composio_triggers."""

import uuid

import psycopg
import pytest

OWNER, FIRST, SECOND = (str(uuid.UUID(int=value)) for value in (1, 2, 3))
LEGACY_SCHEMA = f"""
CREATE TABLE users (id UUID PRIMARY KEY, email TEXT);
CREATE TABLE ctx0_daemons (id UUID PRIMARY KEY);
CREATE TABLE ctx0_composio_triggers (
    id UUID PRIMARY KEY, user_id UUID REFERENCES users, name TEXT, composio_trigger_id TEXT,
    trigger_slug TEXT, trigger_config JSONB, prompt TEXT, status TEXT, fire_count INT,
    target_daemon_id UUID, unused TEXT);
CREATE TABLE ctx0_trigger_events (
    id UUID PRIMARY KEY DEFAULT gen_random_uuid(), trigger_id UUID REFERENCES ctx0_composio_triggers,
    payload JSONB, status TEXT, claimed_by UUID, session_id UUID);
INSERT INTO users VALUES ('{OWNER}', 'owner@example.com');
INSERT INTO ctx0_composio_triggers VALUES
    ('{FIRST}', '{OWNER}', 'New Mail!', 'ti_1', 'GMAIL_NEW', '{{"ratio": 0.5}}',
        'Read.', 'active', 7, '{OWNER}'),
    ('{SECOND}', '{OWNER}', NULL, 'ti_1', 'GMAIL_NEW', NULL, 'File.', 'paused', 0, NULL);
INSERT INTO ctx0_trigger_events (trigger_id, payload, status)
    VALUES ('{FIRST}', '1', 'completed'), ('{FIRST}', '2', 'claimed');
"""


@pytest.fixture
def legacy_database(deployment, new_deployment):
    name = f"old_{uuid.uuid4().hex}"
    deployment.run_sql(f"CREATE DATABASE {name}")
    url = deployment.database_url.removesuffix("postgres") + name
    new_deployment.write_env(BOT0_DATABASE_URL=url)
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


def list_tables(connection):
    return connection.execute("SELECT schemaname, tablename FROM pg_tables ORDER BY 1, 2").fetchall()


def test_triggers_and_events_are_imported_with_their_ids(legacy_database, new_deployment):
    legacy_database.execute(LEGACY_SCHEMA)
    event_ids = {
        str(event_id) for [event_id] in legacy_database.execute("SELECT id FROM ctx0_trigger_events")
    }
    summaries = new_deployment.run_json("list")
    assert {row["name"]: row["id"] for row in summaries} == {"gmail-new": SECOND, "new-mail": FIRST}
    assert {row["name"]: row["status"] for row in summaries} == {"gmail-new": "paused", "new-mail": "active"}
    trigger = new_deployment.run_json("get", "new-mail")
    assert trigger["type"] == "composio_native"
    assert trigger["composio_config"] == {"ratio": 0.5}
    assert trigger["response_prompt"] == "Read."
    assert trigger["fire_count"] == 7
    assert trigger["user_id"] == OWNER
    assert trigger["target_daemon_id"] == new_deployment.run_json("network")[0]["id"]
    events = new_deployment.run_json("events", "new-mail")
    assert {event["id"] for event in events} == event_ids
    assert {event["payload"]: event["status"] for event in events} == {1: "completed", 2: "pending"}
    assert ("public", "ctx0_composio_triggers") not in list_tables(legacy_database)
    assert legacy_database.execute("SELECT email FROM ctx0_legacy.users").fetchall() == [
        ("owner@example.com",)
    ]
    assert new_deployment.run_json("edit", "new-mail", "--concurrency", 2)["changed"] == ["concurrency"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE ctx0_composio_triggers SET unused = 'x'", '"unused"'),
        (
            "UPDATE ctx0_composio_triggers SET prompt = NULL WHERE fire_count = 0",
            "no value for response_prompt",
        ),
        ("UPDATE ctx0_trigger_events SET status = 'odd'", "odd"),
        ("CREATE VIEW report AS SELECT * FROM ctx0_composio_triggers", "view report"),
    ],
)
def test_a_row_that_cannot_be_imported_fails_the_import_and_changes_nothing(
    legacy_database, new_deployment, change, cause
):
    legacy_database.execute(f"{LEGACY_SCHEMA} {change}")
    original_tables = list_tables(legacy_database)
    assert cause in new_deployment.get_error("list")
    assert list_tables(legacy_database) == original_tables


def test_a_table_that_is_created_later_is_imported_too(legacy_database, new_deployment):
    new_deployment.run_command("list")
    legacy_database.execute(
        f"""CREATE TABLE ctx0_composio_triggers AS SELECT '{FIRST}'::uuid AS id,
            'ti_1' AS composio_trigger_id, 'GMAIL_NEW' AS composio_slug, 'Read.' AS response_prompt"""
    )
    assert [trigger["id"] for trigger in new_deployment.run_json("list")] == [FIRST]
