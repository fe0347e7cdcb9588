"""Notifications in the outbox."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

# An alert is also printed by `bot0 up`.
NotificationKind = Literal["result", "alert"]


@dataclass(frozen=True, kw_only=True)
class Notification:
    id: int
    user_id: UUID
    title: str
    body: str
    # Hashes of the target URLs that accepted it, which a retry skips.
    delivered_to: list[str]
    # The number of delivery attempts.
    attempts: int
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class UnsentNotifications:
    total: int
    # The last delivery error of one of them.
    error: str | None
