"""Daemons: the machines that share one database."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

DaemonRole = Literal["agent", "daily-driver"]
WorkspaceStatus = Literal["provisional", "confirmed", "restored"]


@dataclass(frozen=True, kw_only=True)
class DaemonIdentity:
    id: UUID
    # The operator.
    user_id: UUID


@dataclass(frozen=True, kw_only=True)
class Daemon:
    id: UUID
    name: str
    alias: str | None
    role: DaemonRole
    device_id: str
    # Whether it is the daemon of this process's home.
    local: bool
    backup_id: UUID | None
    workspace: str | None
    # The address of its code server. A loopback host is valid only on the same `machine`.
    host: str | None
    port: int | None
    machine: str | None
    last_heartbeat_at: datetime | None
    last_tick_at: datetime | None
    # `db.daemons.STATUS_QUERY` defines these three.
    online: bool
    ticking: bool
    gone: bool
    # The number of triggers that run on it.
    triggers: int

    @property
    def label(self) -> str:
        return self.alias or self.name


@dataclass(frozen=True, kw_only=True)
class SharedLimits:
    """The settings that apply to all daemons. Each is also a column of ctx0_daemons."""

    daily_usd: Decimal
    daily_tokens: Decimal
    keep_events: timedelta
    keep_polls: timedelta
