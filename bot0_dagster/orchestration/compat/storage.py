"""Dagster's Postgres storage, with one connection pool for each process, in a schema of bot0's database."""

import select
from collections.abc import Mapping
from contextlib import closing
from typing import Any, Self, override

import psycopg2
import sqlalchemy

from bot0_dagster.common.once import once_per_process
from bot0_dagster.db import database
from bot0_dagster.orchestration.compat import checks
from bot0_dagster.orchestration.compat.sensor_state import MirroredScheduleStorage

with checks.check_imports():
    from dagster._core.storage.legacy_storage import CompositeStorage
    from dagster._serdes import ConfigurableClassData
    from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage

checks.require_parameters(
    CompositeStorage, "run_storage", "event_log_storage", "schedule_storage", "inst_data"
)

SCHEMA = "bot0_dagster"
# Only the driver is read from this URL. With psycopg 3, Dagster's runs fail to launch.
_URL = "postgresql+psycopg2://"


def _open_connection() -> psycopg2.extensions.connection:
    connection: psycopg2.extensions.connection = psycopg2.connect(database.get_url(), **database.TIMEOUTS)
    with connection, connection.cursor() as cursor:
        # A crash may lose Dagster's latest records, which loses no event.
        cursor.execute(
            f"SET search_path = {SCHEMA}; SET synchronous_commit = off; {database.SERVER_TIMEOUTS}"
        )
    return connection


@once_per_process
def _get_engine() -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(
        _URL,
        creator=_open_connection,
        isolation_level="AUTOCOMMIT",
        pool_size=12,
        max_overflow=12,
        pool_use_lifo=True,
    )
    sqlalchemy.event.listen(engine, "checkout", _reject_closed_connection)
    return engine


def _reject_closed_connection(connection: psycopg2.extensions.connection, *_: object) -> None:
    """An idle connection is readable only if the server has closed it. A ping would double the queries."""
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    if poller.poll(0):
        raise sqlalchemy.exc.DisconnectionError


class _SharedEngineMixin:
    """Replaces the engine of a dagster-postgres storage, which opens a connection for every query."""

    def __init__(self, should_create_tables: bool = False) -> None:
        self._has_replaced_engine = False
        super().__init__(postgres_url=_URL, should_autocreate_tables=should_create_tables)  # type: ignore[call-arg]
        if not self._has_replaced_engine:
            raise checks.IncompatibleDagsterError(f"{type(self).__name__} no longer assigns _engine")

    @property
    def _engine(self) -> sqlalchemy.Engine:
        return _get_engine()

    @_engine.setter
    def _engine(self, _: sqlalchemy.Engine) -> None:
        self._has_replaced_engine = True


def _cache_true_results(storage_class: type, method_name: str) -> Any:
    """Wrap a schema check, which Dagster repeats before most queries. No table or index is ever dropped."""
    checks.require_attributes(storage_class, method_name)
    check_schema = getattr(storage_class, method_name)
    confirmed_keys: set[tuple[str, ...]] = set()

    def check_schema_once(self: object, *arguments: object) -> bool:
        key = tuple(argument for argument in arguments if isinstance(argument, str))
        if key not in confirmed_keys and check_schema(self, *arguments):
            confirmed_keys.add(key)
        return key in confirmed_keys

    return check_schema_once


class RunStorage(_SharedEngineMixin, PostgresRunStorage):
    has_built_index = _cache_true_results(PostgresRunStorage, "has_built_index")
    has_run_stats_index_cols = _cache_true_results(PostgresRunStorage, "has_run_stats_index_cols")
    has_backfill_id_column = _cache_true_results(PostgresRunStorage, "has_backfill_id_column")


class EventLogStorage(_SharedEngineMixin, PostgresEventLogStorage):
    has_table = _cache_true_results(PostgresEventLogStorage, "has_table")
    has_asset_key_col = _cache_true_results(PostgresEventLogStorage, "has_asset_key_col")


class ScheduleStorage(_SharedEngineMixin, MirroredScheduleStorage):
    has_built_index = _cache_true_results(MirroredScheduleStorage, "has_built_index")
    has_instigators_table = _cache_true_results(MirroredScheduleStorage, "has_instigators_table")
    _has_instigators_table = _cache_true_results(MirroredScheduleStorage, "_has_instigators_table")


for _storage_class in (PostgresRunStorage, PostgresEventLogStorage, MirroredScheduleStorage):
    checks.require_parameters(_storage_class, "postgres_url", "should_autocreate_tables")


@once_per_process
def create_tables() -> None:
    """Dagster creates its tables one at a time, so a schema without the marker table is created again."""
    with database.advisory_lock("dagster's tables"), closing(_get_engine().connect()) as connection:
        if connection.exec_driver_sql(f"SELECT to_regclass('{SCHEMA}.complete')").scalar():
            return
        database.extend_idle_timeout()
        connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE; CREATE SCHEMA {SCHEMA}")
        for storage_class in (RunStorage, EventLogStorage, ScheduleStorage):
            storage_class(should_create_tables=True)
        connection.exec_driver_sql("CREATE TABLE complete ()")


@checks.check_overrides
class Storage(CompositeStorage):
    @classmethod
    @override
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    @override
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]
    ) -> Self:
        create_tables()
        return cls(RunStorage(), EventLogStorage(), ScheduleStorage(), inst_data)


def open_event_log() -> EventLogStorage:
    create_tables()
    return EventLogStorage()
