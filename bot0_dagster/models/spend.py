"""Daily spend, and the reservations of calls in flight."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal
from uuid import UUID

Unit = Literal["usd", "tokens", "commands"]


@dataclass(frozen=True)
class Account:
    """The key of a row of ctx0_spend. It has the trigger's name, so redeploying a trigger resets nothing."""

    user_id: UUID
    trigger_name: str
    unit: Unit
    day: date


@dataclass(frozen=True, kw_only=True)
class SpendTotals:
    """The totals of one account. The `all_` fields cover every trigger, for the same unit and day."""

    spent: Decimal
    mean_call_cost: Decimal
    # The maximum cost of the calls that other attempts have in flight.
    reserved: Decimal
    all_spent: Decimal
    all_reserved: Decimal


@dataclass(frozen=True, kw_only=True)
class DailySpend:
    """A trigger's spend in one unit on one day."""

    unit: Unit
    amount: Decimal
    # The minimum cost and the model of the last call that the budget refused.
    refused_cost: Decimal | None
    refused_model: str | None


@dataclass(frozen=True, kw_only=True)
class OpenReservation:
    """The reservation of a call that has not been charged."""

    unit: Unit
    expected_cost: Decimal
