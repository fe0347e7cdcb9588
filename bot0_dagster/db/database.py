"""Postgres connections, transactions and query helpers. Every query uses this module."""

import atexit
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import psycopg
from psycopg import sql
from psycopg.rows import RowFactory, class_row, dict_row, scalar_row, tuple_row
from psycopg.types.json import set_json_dumps, set_json_loads
from psycopg_pool import ConnectionPool

from bot0_dagster.common import exact_json
from bot0_dagster.common.once import once_per_process
from bot0_dagster.common.text import collapse_whitespace
from bot0_dagster.config import get_settings
from bot0_dagster.db import api_role, schema
from bot0_dagster.errors import DatabaseUnavailableError
from bot0_dagster.models.principal import OPERATOR, Principal

Row = dict[str, Any]
Connection = psycopg.Connection[Row]
Query = str | sql.Composed

# Within 30 s, each end detects that the other is unreachable, or is frozen while it holds locks.
TIMEOUTS: dict[str, Any] = {"connect_timeout": 10, "tcp_user_timeout": 20_000}
TIMEOUTS |= {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 2}
SERVER_TIMEOUTS = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET idle_in_transaction_session_timeout = '20 s'
"""
_OPTIONS: dict[str, Any] = {"autocommit": True, "row_factory": dict_row, **TIMEOUTS}


@dataclass(frozen=True)
class _Transaction:
    connection: Connection
    # An ordered set of functions with their arguments.
    commit_hooks: dict[tuple[Callable[..., object], tuple[Hashable, ...]], None] = field(default_factory=dict)


_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)
_dedicated_connection: ContextVar[Connection | None] = ContextVar("dedicated_connection", default=None)
_confined_user_id: ContextVar[UUID | None] = ContextVar("confined_user_id", default=None)

set_json_dumps(exact_json.dumps)
set_json_loads(exact_json.loads)


def fetch_all[T](row_class: type[T], query: Query, /, **parameters: object) -> list[T]:
    """Return a `row_class` for each row. Each column is passed as the keyword argument of its name."""
    return _fetch(class_row(row_class), query, parameters)


def fetch_optional[T](row_class: type[T], query: Query, /, **parameters: object) -> T | None:
    """Return the first row as a `row_class`, or None if there is no row."""
    return next(iter(fetch_all(row_class, query, **parameters)), None)


def fetch_one[T](row_class: type[T], query: Query, /, **parameters: object) -> T:
    """Return the result of a query that always has exactly one row."""
    [row] = fetch_all(row_class, query, **parameters)
    return row


def fetch_rows(query: Query, /, **parameters: object) -> list[Row]:
    """Return each row as a dict, for results that need conversion or have no fixed columns."""
    return _fetch(dict_row, query, parameters)


def fetch_row(query: Query, /, **parameters: object) -> Row | None:
    return next(iter(fetch_rows(query, **parameters)), None)


def fetch_unconfined_rows(query: Query, /, **parameters: object) -> list[Row]:
    """Bypass row-level security, which would read each row of a count. `query` must filter by owner."""
    with confine(OPERATOR):
        return fetch_rows(query, **parameters)


def fetch_tuples(query: Query, /, **parameters: object) -> list[tuple[Any, ...]]:
    """Return each row as a tuple, which is faster for large results."""
    with _get_connection() as connection:
        return connection.cursor(row_factory=tuple_row, binary=True).execute(query, parameters).fetchall()


def fetch_column(query: Query, /, **parameters: object) -> list[Any]:
    """Return the first column of each row."""
    return _fetch(scalar_row, query, parameters)


def fetch_value(query: Query, /, **parameters: object) -> Any:
    """Return the first column of the first row, or None if there is no row."""
    return next(iter(fetch_column(query, **parameters)), None)


def execute(query: Query, /, **parameters: object) -> int:
    """Run a statement, and return its row count."""
    with _get_connection() as connection:
        return connection.execute(query, parameters).rowcount


@contextmanager
def transaction() -> Iterator[None]:
    """Run the block's queries in one transaction. A nested block joins the outer transaction."""
    if _transaction.get():
        yield
        return
    with _get_connection() as connection, connection.transaction():
        current = _Transaction(connection)
        with _transaction.set(current):
            yield
    for function, arguments in current.commit_hooks:
        function(*arguments)


def on_commit[*Ts](function: Callable[[*Ts], object], *arguments: *Ts) -> None:
    """Call `function(*arguments)` after the outermost commit, or immediately outside a transaction.

    Equal calls in one transaction run once, so `arguments` must be hashable. A rollback discards them.
    """
    if current := _transaction.get():
        current.commit_hooks[function, arguments] = None
    else:
        function(*arguments)


@contextmanager
def advisory_lock(name: str) -> Iterator[None]:
    """Run the block in a transaction that holds the exclusive lock `name`."""
    with transaction():
        execute("SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", name=name)
        yield


def extend_idle_timeout() -> None:
    """Let the current transaction stay idle between queries, during file or network I/O."""
    execute("SET LOCAL idle_in_transaction_session_timeout = '15 min'")


@contextmanager
def confine(principal: Principal) -> Iterator[None]:
    """Apply the row-level security of `principal` to the transactions that start in the block."""
    with _confined_user_id.set(principal.user_id):
        yield


class DedicatedConnection:
    """A connection for one thread. Unlike the pool, it is never busy, and detects an outage immediately."""

    def __init__(self) -> None:
        self._connection: Connection | None = None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Run the block's queries on this connection, and reconnect first if it is closed."""
        if not self._connection or self._connection.closed:
            # Creating the pool migrates the schema.
            _get_pool()
            self._connection = connect()
        with _dedicated_connection.set(self._connection):
            yield


def get_url() -> str:
    """Return the database's URL. This starts the embedded server if no external one is configured."""
    if external_url := _get_external_url():
        return external_url
    from bot0_dagster.db import embedded_server

    return embedded_server.ensure_running()


def get_server_version() -> str:
    return str(fetch_value("SHOW server_version"))


def connect() -> Connection:
    """Open a connection outside the pool. The caller must close it."""
    with translate_connection_errors():
        connection = Connection.connect(get_url(), **_OPTIONS)
        _set_server_timeouts(connection)
        return connection


@contextmanager
def translate_connection_errors() -> Iterator[None]:
    try:
        yield
    except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
        raise DatabaseUnavailableError(
            f"Cannot use the database: {collapse_whitespace(str(error))}"
        ) from error


def _fetch[T](row_factory: RowFactory[T], query: Query, parameters: dict[str, object]) -> list[T]:
    with _get_connection() as connection:
        return connection.cursor(row_factory=row_factory).execute(query, parameters).fetchall()


def _set_server_timeouts(connection: Connection) -> None:
    connection.execute(SERVER_TIMEOUTS)


@contextmanager
def _get_connection() -> Iterator[Connection]:
    if current := _transaction.get():
        yield current.connection
        return
    with translate_connection_errors(), _acquire_connection() as connection:
        if not (user_id := _confined_user_id.get()):
            yield connection
            return
        with connection.transaction():
            query = "SELECT set_config('role', %s, true), set_config('bot0.user_id', %s, true)"
            connection.execute(query, [_get_api_role(), str(user_id)])
            yield connection


@contextmanager
def _acquire_connection() -> Iterator[Connection]:
    if dedicated := _dedicated_connection.get():
        yield dedicated
        return
    try:
        with _get_pool().connection() as connection:
            yield connection
    except psycopg.OperationalError:
        # After a server restart, the pool's other connections are broken too.
        _get_pool().drain()
        raise


@once_per_process
def _get_api_role() -> str:
    with connect() as connection:
        return api_role.ensure_role(connection)


@once_per_process
def _get_external_url() -> str | None:
    """Read the URL once, so that an edit of `.env` cannot make one process use two databases."""
    external_url = get_settings().database_url
    if external_url:
        try:
            psycopg.conninfo.conninfo_to_dict(external_url)
        except psycopg.ProgrammingError:
            raise DatabaseUnavailableError(
                "BOT0_DATABASE_URL is not a Postgres URL, such as postgresql://user:password@host/name."
            ) from None
    return external_url


@once_per_process
def _get_pool() -> ConnectionPool[Connection]:
    # A pool does not report why it cannot connect, so the first connection is made outside it.
    with connect() as connection:
        schema.migrate_database(connection, get_url)
    pool = ConnectionPool(
        get_url,
        connection_class=Connection,
        kwargs=_OPTIONS,
        configure=_set_server_timeouts,
        min_size=1,
        max_size=6,
        timeout=10,
        max_idle=15,
        reconnect_timeout=5,
        num_workers=1,
        open=True,
    )
    atexit.register(pool.close)
    return pool
