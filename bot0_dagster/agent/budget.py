"""Daily budgets, in dollars, in tokens if the model has no price, or in commands."""

import asyncio
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import NoReturn

import tenacity

from bot0_dagster.db import daemons, outbox, spend
from bot0_dagster.errors import AttemptLimitError, BudgetExceededError, NoModelError
from bot0_dagster.models.event import Claim
from bot0_dagster.models.execution import ExecutionConfig
from bot0_dagster.models.providers import get_response_model
from bot0_dagster.models.spend import Account, SpendTotals, Unit
from bot0_dagster.models.trigger import Trigger

# No model request is sent with a lower output limit than this.
MIN_OUTPUT_TOKENS = 256

_UNLIMITED = Decimal("Infinity")
_FLAGS: dict[Unit, str] = {"usd": "--budget", "tokens": "--token-budget", "commands": "--command-budget"}
_VARIABLES: dict[Unit, str] = {"usd": "BOT0_DAILY_BUDGET", "tokens": "BOT0_DAILY_TOKENS"}


@dataclass(frozen=True)
class Cost:
    """The cost of a call. A model request ranges from `minimum` to `maximum` with its output limit."""

    unit: Unit
    minimum: Decimal
    # Charged if the call never returns.
    expected: Decimal
    # The call waits for those in flight instead of reserving less than this.
    preferred: Decimal
    maximum: Decimal
    # The minimum cost of any event of the trigger.
    fixed: Decimal
    model: str | None = None


_ONE = Decimal(1)
COMMAND_COST = Cost("commands", minimum=_ONE, expected=_ONE, preferred=_ONE, maximum=_ONE, fixed=_ONE)


class _ReservationConflictError(Exception):
    """The budget covers the call, but other calls in flight have reserved too much of it."""


def get_budget_day() -> date:
    return datetime.now().astimezone().date()


def get_daily_limits(config: ExecutionConfig, unit: Unit) -> tuple[Decimal, Decimal]:
    """Return the trigger's limit, and the overall limit for all triggers."""
    match unit:
        case "usd":
            return config.limits.budget_usd, daemons.get_shared_limits().daily_usd
        case "tokens":
            return Decimal(config.limits.budget_tokens), daemons.get_shared_limits().daily_tokens
        case "commands":
            return Decimal(config.limits.budget_commands), _UNLIMITED


def format_amount(amount: Decimal | int, unit: Unit) -> str:
    if unit == "usd":
        return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.4f}"
    return f"{amount:,.0f} {unit}"


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_ReservationConflictError),
    wait=tenacity.wait_random_exponential(multiplier=0.03, min=0.01, max=3),
)
async def acquire_reservation(claim: Claim, cost: Cost) -> tuple[Account, Decimal]:
    """Wait until the budget covers `cost` and the calls in flight, and return the amount reserved.

    The caller ends the reservation with `spend.record_charge` or `spend.release_reservation`.
    """
    return await asyncio.to_thread(_reserve_cost, claim, cost)


def charge_open_reservation(claim: Claim) -> None:
    """Charge the expected cost of an interrupted call, since the provider may still bill it."""
    if reservation := spend.get_open_reservation(claim.session_id):
        account = Account(claim.user_id, claim.trigger_name, reservation.unit, get_budget_day())
        spend.record_charge(claim.session_id, account, reservation.expected_cost)


def has_remaining_budget(trigger: Trigger) -> bool:
    """Return whether the refused call would now fit, after a new day, a raised limit or a model change."""
    try:
        model = str(get_response_model(trigger)) if trigger.agent.response_prompt else None
    except NoModelError:
        return False
    day = get_budget_day()
    for daily in spend.list_trigger_spend(trigger.user_id, trigger.name, day):
        if daily.refused_cost is not None and daily.refused_model == model:
            totals = spend.get_totals(Account(trigger.user_id, trigger.name, daily.unit, day))
            limits = get_daily_limits(trigger, daily.unit)
            return not any(_check_exhaustion(totals, daily.refused_cost, *limits))
    return True


def _reserve_cost(claim: Claim, cost: Cost) -> tuple[Account, Decimal]:
    """Write the reservation before reading the totals, so that one of two racing attempts sees the other."""
    account = Account(claim.user_id, claim.trigger_name, cost.unit, get_budget_day())
    trigger_limit, overall_limit = get_daily_limits(claim.config, cost.unit)
    reserved = spend.reserve_budget(
        claim, account, trigger_limit, cost.preferred, cost.maximum, cost.expected
    )
    totals = spend.get_totals(account, claim.session_id)
    is_trigger_spent, is_overall_spent = _check_exhaustion(totals, cost.minimum, trigger_limit, overall_limit)
    if is_trigger_spent or is_overall_spent:
        spend.release_reservation(claim.session_id)
        limit = trigger_limit if is_trigger_spent else overall_limit
        _refuse_call(claim, account, cost, limit, is_overall=not is_trigger_spent)
    trigger_unspent, overall_unspent = trigger_limit - totals.spent, overall_limit - totals.all_spent
    unreserved = min(trigger_unspent - totals.reserved, overall_unspent - totals.all_reserved)
    if unreserved < min(cost.preferred, trigger_unspent, overall_unspent):
        spend.release_reservation(claim.session_id)
        raise _ReservationConflictError
    if unreserved < reserved:
        spend.reduce_reservation(claim.session_id, unreserved)
    return account, min(reserved, unreserved)


def _check_exhaustion(
    totals: SpendTotals, minimum_cost: Decimal, trigger_limit: Decimal, overall_limit: Decimal
) -> tuple[bool, bool]:
    """Return, for each limit, whether a call of `minimum_cost` or of the mean cost would exceed it."""

    def is_exhausted(spent: Decimal, limit: Decimal) -> bool:
        return spent >= limit or spent + max(minimum_cost, totals.mean_call_cost) > limit

    return is_exhausted(totals.spent, trigger_limit), is_exhausted(totals.all_spent, overall_limit)


def _refuse_call(claim: Claim, account: Account, cost: Cost, limit: Decimal, is_overall: bool) -> NoReturn:
    limit_text = format_amount(limit, cost.unit)
    # An event that can never fit fails, or it would block its queue forever. If no event fits, all are held.
    if cost.minimum > limit >= cost.fixed:
        raise AttemptLimitError(
            f"Its next call needs {format_amount(cost.minimum, cost.unit)}, "
            f"more than a day's budget of {limit_text}."
        )
    spend.mark_refused(account, cost.minimum, cost.model)
    if is_overall:
        scope, setting = "bot0", f"{_VARIABLES[cost.unit]} in .env"
    else:
        scope, setting = claim.trigger_name, f"`bot0 edit {claim.trigger_name} {_FLAGS[cost.unit]}`"
    title = f"{scope} has spent its daily budget of {limit_text}"
    body = f"Events are held until tomorrow, or until you raise it with {setting}."
    once = f"budget {account.day} {scope} {limit_text}"
    outbox.add_notification(claim.trigger_id, "alert", title, body, once)
    raise BudgetExceededError(f"{title}.")
