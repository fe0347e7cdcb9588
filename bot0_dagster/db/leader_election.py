"""The advisory lock that lets only one `bot0 up` at a time run Dagster's daemon."""

import math
import time

from bot0_dagster.db import database
from bot0_dagster.errors import DatabaseUnavailableError

# Postgres releases the lock of a session that is idle for this long. The holder's lease ends before that.
_IDLE_TIMEOUT_SECONDS = 20
_LEASE_SECONDS = 15
_LOCK_ID = 0xB071


class LeaderLock:
    def __init__(self) -> None:
        self._connection: database.Connection | None = None
        self._has_lock = False
        self._confirmed_at = -math.inf

    @property
    def is_held(self) -> bool:
        return time.monotonic() - self._confirmed_at < _LEASE_SECONDS

    def acquire_or_renew(self) -> None:
        """Acquire the lock if it is free, or keep its session alive. Call this every few seconds."""
        requested_at = time.monotonic()
        try:
            with database.translate_connection_errors():
                if not self._connection:
                    self._connection, self._has_lock = database.connect(), False
                    self._connection.execute(f"SET idle_session_timeout = '{_IDLE_TIMEOUT_SECONDS} s'")
                query = "SELECT" if self._has_lock else f"SELECT WHERE pg_try_advisory_lock({_LOCK_ID})"
                self._has_lock = bool(self._connection.execute(query).rowcount)
        except DatabaseUnavailableError:
            self.release()
            raise
        self._confirmed_at = requested_at if self._has_lock else -math.inf

    def release(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
