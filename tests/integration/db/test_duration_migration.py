import psycopg
import pytest

from bot0_dagster.db import schema
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.in_process import store_trigger


@pytest.mark.parametrize(
    ("stored_text", "expected"),
    [
        ("500ms", "500m"),
        ("2 DS", "2 D"),
        ("ms", "m"),
        ("5 mins", "5 mins"),
        ("2 hours", "2 hours"),
        ("90s", "90s"),
    ],
)
def test_the_migration_keeps_the_interval_of_a_stored_duration(deployment, stored_text, expected):
    store_trigger()
    deployment.run_sql(
        "UPDATE ctx0_triggers SET digest = %s, cron_expression = %s", stored_text, f"@every {stored_text}"
    )
    [migration] = schema.MIGRATIONS.glob("versions/0012_*.sql")
    with psycopg.connect(deployment.database_url) as connection:
        connection.execute("ALTER TABLE ctx0_poll_tokens DROP named_tools, DROP is_dry_run")
        connection.execute(migration.read_text())
    assert triggers.find_trigger(OPERATOR, "watch").queueing.digest == expected
    assert triggers.find_trigger(OPERATOR, "watch").source.cron_expression == f"@every {expected}"
