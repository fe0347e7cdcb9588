"""Connections, transactions and query helpers."""

from dataclasses import dataclass
from unittest.mock import Mock, call

import psycopg
import pytest

from bot0_dagster.db import database
from bot0_dagster.errors import DatabaseUnavailableError
from tests.support.in_process import enqueue_events, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")


def test_embedded_server_rejects_a_wrong_password(deployment):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(deployment.database_url, password="a guess")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://u:hunter22@127.0.0.1:{port}/x", "Cannot use the database"),
        ("mysql://u:hunter22@x", "not a Postgres URL"),
    ],
)
def test_invalid_database_url_is_reported_without_its_password(new_deployment, url, cause):
    new_deployment.write_env(BOT0_DATABASE_URL=url.format(port=new_deployment.port))
    line = new_deployment.get_error("list")
    assert cause in line
    assert "hunter22" not in line


def test_idle_transaction_times_out_and_releases_its_locks(deployment):
    with pytest.raises(DatabaseUnavailableError), database.advisory_lock("stalled"):
        assert database.fetch_value("SHOW idle_in_transaction_session_timeout") == "20s"
        database.execute("SET LOCAL idle_in_transaction_session_timeout = 100")
        deployment.run_sql("SELECT pg_advisory_xact_lock(hashtextextended('stalled', 0))")
        database.execute("SELECT")
    assert database.fetch_value("SELECT 1") == 1


@dataclass(frozen=True, kw_only=True)
class Pair:
    number: int
    text: str


PAIRS_QUERY = "SELECT n::text AS text, n AS number FROM generate_series(1, %(count)s::int) n"


def test_fetch_all_matches_columns_to_fields_by_name():
    assert database.fetch_all(Pair, PAIRS_QUERY, count=2) == [
        Pair(number=1, text="1"),
        Pair(number=2, text="2"),
    ]


def test_fetch_optional_returns_none_for_no_rows():
    assert database.fetch_optional(Pair, PAIRS_QUERY, count=0) is None


@pytest.mark.parametrize("row_count", [0, 2])
def test_fetch_one_requires_exactly_one_row(row_count):
    with pytest.raises(ValueError, match="values to unpack"):
        database.fetch_one(Pair, PAIRS_QUERY, count=row_count)


def test_commit_hook_runs_immediately_outside_a_transaction():
    hook = Mock()
    database.on_commit(hook, "a")
    assert hook.call_args_list == [call("a")]


def test_commit_hooks_run_once_each_after_the_outermost_commit():
    hook = Mock()
    with database.transaction():
        with database.transaction():
            for argument in "abab":
                database.on_commit(hook, argument)
        assert hook.call_args_list == []
    assert hook.call_args_list == [call("a"), call("b")]


def test_commit_hook_runs_after_the_rows_are_visible(deployment):
    statuses = []
    trigger = store_trigger()
    with database.transaction():
        database.on_commit(lambda: statuses.extend(deployment.list_statuses("watch")))
        enqueue_events(trigger, 1)
    assert statuses == ["pending"]


def test_rollback_discards_commit_hooks():
    hook = Mock()
    with pytest.raises(psycopg.errors.DivisionByZero), database.transaction():
        database.on_commit(hook)
        database.execute("SELECT 1 / 0")
    with database.transaction():
        database.execute("SELECT")
    assert not hook.called
