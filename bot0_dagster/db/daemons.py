"""Queries on ctx0_daemons. The local daemon is the row of this process's home."""

import socket
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import TypedDict, Unpack
from uuid import UUID

from cachetools.func import ttl_cache
from psycopg import sql

from bot0_dagster.common.once import once_per_process
from bot0_dagster.config import get_settings
from bot0_dagster.db import database
from bot0_dagster.db.database import Row
from bot0_dagster.errors import NoModelError
from bot0_dagster.models.daemon import Daemon, DaemonIdentity, DaemonRole, SharedLimits, WorkspaceStatus
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.providers import choose_model
from bot0_dagster.system.process_identity import get_device_id

# The function that selects the strictest value of each field of SharedLimits.
_STRICTEST = {"daily_usd": min, "daily_tokens": min, "keep_events": max, "keep_polls": max}

_REGISTER_QUERY = """
    INSERT INTO ctx0_daemons (user_id, device_id, name)
    SELECT id, %(device_id)s, %(name)s FROM users WHERE name = 'local'
    ON CONFLICT (device_id) DO UPDATE SET device_id = excluded.device_id RETURNING id, user_id
"""

# online: it has a recent heartbeat. ticking: Dagster has run its inbox sensor recently.
# gone: it has been offline for longer than a restart takes.
# lapsed_at: when it is gone, or has had no tick for 150 s. Its triggers may then fail over.
# steady: it has been online long enough for the other daemons to recover from a database outage too.
STATUS_QUERY = """
    SELECT *, coalesce(last_heartbeat_at > now() - interval '20 s', false) AS online,
           coalesce(last_tick_at > now() - interval '90 s', false) AS ticking,
           least(coalesce(last_heartbeat_at, since) + interval '30 s',
                 greatest(last_tick_at, since) + interval '150 s') AS lapsed_at,
           coalesce(last_heartbeat_at, since) < now() - interval '30 s' AS gone,
           coalesce(last_heartbeat_at > now() - interval '10 s' AND since < now() - interval '15 s'
                    AND last_tick_at > greatest(since, now() - interval '90 s'), false) AS steady
    FROM ctx0_daemons
"""


class DaemonColumns(TypedDict, total=False):
    role: DaemonRole
    alias: str | None
    backup_id: UUID | None
    workspace: str
    workspace_status: WorkspaceStatus
    host: str | None
    port: int | None
    machine: str
    model: str | None
    daily_usd: Decimal | None
    daily_tokens: Decimal | None
    keep_events: timedelta | None
    keep_polls: timedelta | None


@once_per_process
def get_local_daemon() -> DaemonIdentity:
    """Return the local daemon, and register it on first use. It is the operator's, and serves all users."""
    query = "SELECT id, user_id FROM ctx0_daemons WHERE device_id = %(device_id)s"
    device_id = get_device_id()
    with database.confine(OPERATOR):
        return database.fetch_optional(DaemonIdentity, query, device_id=device_id) or database.fetch_one(
            DaemonIdentity, _REGISTER_QUERY, device_id=device_id, name=socket.gethostname()
        )


@once_per_process
def get_first_daemon_id() -> UUID:
    # Registration ensures that there is at least one.
    get_local_daemon()
    with database.confine(OPERATOR):
        daemon_id: UUID = database.fetch_value("SELECT id FROM ctx0_daemons ORDER BY created_at, id LIMIT 1")
    return daemon_id


def list_daemons() -> list[Daemon]:
    return database.fetch_all(
        Daemon,
        f"""
        SELECT id, name, alias, role, device_id, id = %(local)s AS local, backup_id, workspace, host, port,
               machine, last_heartbeat_at, last_tick_at, online, ticking, gone,
               (SELECT count(*) FROM ctx0_triggers WHERE target_daemon_id = d.id) AS triggers
        FROM ({STATUS_QUERY}) d ORDER BY created_at
        """,
        local=get_local_daemon().id,
    )


def get_local_status() -> Daemon:
    return next(daemon for daemon in list_daemons() if daemon.local)


def update_local_daemon(**columns: Unpack[DaemonColumns]) -> None:
    assignments = (sql.Identifier(name) + sql.SQL(" = ") + sql.Placeholder(name) for name in columns)
    query = sql.SQL("UPDATE ctx0_daemons SET {} WHERE id = %(id)s").format(sql.SQL(", ").join(assignments))
    database.execute(query, id=get_local_daemon().id, **columns)


def record_heartbeat() -> None:
    """Update `last_heartbeat_at`. After a gap, reset `since`, the start of the online period."""
    database.execute(
        """
        UPDATE ctx0_daemons SET last_heartbeat_at = now(),
            since = CASE WHEN last_heartbeat_at > now() - interval '10 s' THEN since ELSE now() END
        WHERE id = %(id)s
        """,
        id=get_local_daemon().id,
    )


def record_tick() -> None:
    query = "UPDATE ctx0_daemons SET last_tick_at = now() WHERE id = %(id)s"
    database.execute(query, id=get_local_daemon().id)


def mark_offline() -> None:
    database.execute(
        """
        UPDATE ctx0_daemons SET last_heartbeat_at = NULL, last_tick_at = NULL, port = NULL, since = now()
        WHERE id = %(id)s
        """,
        id=get_local_daemon().id,
    )


def publish_settings() -> None:
    """Store the local daemon's default model and explicitly set limits, for the other daemons to read."""
    settings, model = get_settings(), None
    with suppress(NoModelError):
        model = str(choose_model(None, settings))
    update_local_daemon(model=model, **_get_local_limits())


def get_shared_limits() -> SharedLimits:
    """Return the strictest value of each limit that any daemon sets, or else its default."""
    settings, rows = get_settings(), [_get_local_limits(), *_list_remote_limits()]
    limits = {
        name: strictest((row[name] for row in rows if row[name] is not None), default=getattr(settings, name))
        for name, strictest in _STRICTEST.items()
    }
    return SharedLimits(**limits)


def _get_local_limits() -> Row:
    """Return the limits in the settings, with None for each that is not set explicitly."""
    settings = get_settings()
    return {
        name: getattr(settings, name) if name in settings.model_fields_set else None for name in _STRICTEST
    }


@ttl_cache(ttl=2)
def _list_remote_limits() -> list[Row]:
    """Return the limits of the other daemons, except those that have been offline for 30 days."""
    return database.fetch_rows(
        f"""
        SELECT {", ".join(_STRICTEST)} FROM ctx0_daemons
        WHERE id <> %(id)s AND coalesce(last_heartbeat_at, since) > now() - interval '30 days'
        """,
        id=get_local_daemon().id,
    )
