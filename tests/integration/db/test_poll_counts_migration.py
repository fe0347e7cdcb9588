import psycopg
import pytest

from tests.support.deployment import CHECKOUT

MIGRATION = (CHECKOUT / "migrations" / "versions" / "0016_poll_counts.sql").read_text()


@pytest.mark.parametrize(
    ("summary", "log", "filtered_count", "duplicate_count"),
    [
        ("Nothing new.", "", 0, 0),
        ("Fired 1 event (2,500 already seen).", "", 0, 2500),
        ("Nothing new (3 already seen). Warning: a", "It reads: a\nThe filters dropped 1 event.", 1, 3),
        ("Nothing new.", "The filters dropped 10,000 events.", 10_000, 0),
        ("Nothing new.", "The filters dropped 99,999,999,999,999 events.", 0, 0),
    ],
)
def test_the_counts_of_an_old_poll_are_read_from_its_text(
    deployment, summary, log, filtered_count, duplicate_count
):
    with psycopg.connect(deployment.database_url) as connection, connection.transaction(force_rollback=True):
        connection.execute("CREATE TEMPORARY TABLE ctx0_trigger_polls (summary TEXT, log TEXT)")
        connection.execute("CREATE TEMPORARY TABLE ctx0_poll_tokens ()")
        connection.execute("INSERT INTO ctx0_trigger_polls VALUES (%s, %s)", [summary, log])
        connection.execute(MIGRATION)
        row = connection.execute("SELECT filtered_count, duplicate_count FROM ctx0_trigger_polls").fetchone()
    assert row[0] == filtered_count
    assert row[1] == duplicate_count
