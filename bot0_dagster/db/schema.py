"""Migrates a database to this release's schema."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psycopg

from bot0_dagster import PACKAGE_DATA
from bot0_dagster.common.text import collapse_whitespace
from bot0_dagster.errors import Bot0Error

MIGRATIONS = PACKAGE_DATA / "migrations"
_LOCK = 0xB070


def migrate_database(connection: psycopg.Connection[Any], url: Callable[[], str]) -> None:
    """Run any missing migrations, under a lock. Alembic is slow to import, so it loads only then."""
    current = _get_revision(connection)
    if current == _list_revisions()[-1] and not _has_legacy_table(connection):
        return
    if current:
        check_revision(current, "The database")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise Bot0Error(f"The database's encoding is {encoding}. bot0 needs one created with UTF8.")
    connection.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
    try:
        _upgrade_schema(
            url(), is_new=not _get_revision(connection), has_legacy_table=_has_legacy_table(connection)
        )
    finally:
        connection.execute("SELECT pg_advisory_unlock(%s)", [_LOCK])


def check_revision(revision: str, subject: str) -> None:
    if revision not in _list_revisions():
        raise Bot0Error(f"{subject} has schema {revision}, from a newer bot0. Upgrade bot0 to use it.")


def _list_revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))


def _get_revision(connection: psycopg.Connection[Any]) -> str | None:
    try:
        found = connection.execute("SELECT version_num FROM ctx0_schema_version").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return found and str(found["version_num"])


def _has_legacy_table(connection: psycopg.Connection[Any]) -> bool:
    return bool(connection.execute("SELECT WHERE to_regclass('ctx0_composio_triggers') IS NOT NULL").rowcount)


def _upgrade_schema(url: str, is_new: bool, has_legacy_table: bool) -> None:
    from bot0_dagster.db import legacy_import

    with open_migration(url) as (connection, upgrade):
        if has_legacy_table and is_new:
            legacy_import.move_conflicting_tables(connection)
        upgrade("head")
        if has_legacy_table:
            legacy_import.import_triggers(connection)


@contextmanager
def open_migration(url: str) -> Iterator[tuple[psycopg.Connection[Any], Callable[[str], None]]]:
    """Yield a connection in a transaction, and a function that migrates it to a given revision."""
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import DBAPIError

    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=NullPool)
    try:
        with engine.begin() as connection:
            driver: Any = connection.connection.driver_connection
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            yield driver, partial(command.upgrade, config)
    except (DBAPIError, psycopg.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        raise Bot0Error(f"Cannot create bot0's tables: {collapse_whitespace(str(cause))}") from error
