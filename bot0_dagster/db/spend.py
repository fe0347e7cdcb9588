"""Queries on daily spend, and on the reservations of calls in flight."""

from datetime import date
from decimal import Decimal
from uuid import UUID

from bot0_dagster.db import database
from bot0_dagster.models.event import Claim
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.spend import Account, DailySpend, OpenReservation, SpendTotals

_IS_SAME_TRIGGER = "user_id = %(user_id)s AND trigger_name = %(trigger_name)s"


def get_totals(account: Account, excluded_attempt_id: UUID | None = None) -> SpendTotals:
    # The overall budget covers every user.
    with database.confine(OPERATOR):
        return database.fetch_one(
            SpendTotals,
            f"""
            SELECT * FROM (
                SELECT coalesce(sum(amount) FILTER (WHERE {_IS_SAME_TRIGGER}), 0) AS spent,
                       coalesce(sum(amount / greatest(calls, 1)) FILTER (WHERE {_IS_SAME_TRIGGER}), 0)
                           AS mean_call_cost,
                       coalesce(sum(amount), 0) AS all_spent
                FROM ctx0_spend WHERE day = %(day)s AND unit = %(unit)s
            ) AS charged, (
                SELECT coalesce(sum(reserved) FILTER (WHERE {_IS_SAME_TRIGGER}), 0) AS reserved,
                       coalesce(sum(reserved), 0) AS all_reserved
                FROM ctx0_sessions WHERE status = 'running' AND reserved_unit = %(unit)s
                    AND id IS DISTINCT FROM %(attempt)s
            ) AS in_flight
            """,
            attempt=excluded_attempt_id,
            **vars(account),
        )


def reserve_budget(
    claim: Claim, account: Account, limit: Decimal, minimum: Decimal, maximum: Decimal, expected: Decimal
) -> Decimal:
    """Reserve the unspent part of `limit`, divided among the trigger's running events, and return it.

    The amount is clamped to `minimum` and `maximum`. `expected` is charged if the call never returns.
    """
    reserved: Decimal = database.fetch_value(
        f"""
        UPDATE ctx0_sessions SET reserved_unit = %(unit)s, expected_cost = %(expected)s,
            reserved = least(%(maximum)s, greatest(%(minimum)s, trunc(
                (%(limit)s - (SELECT coalesce(sum(amount), 0) FROM ctx0_spend
                              WHERE {_IS_SAME_TRIGGER} AND day = %(day)s AND unit = %(unit)s))
                / (SELECT greatest(count(*), 1) FROM ctx0_trigger_events
                   WHERE trigger_id = %(trigger)s AND status = 'running'), 9)))
        WHERE id = %(attempt)s RETURNING reserved
        """,
        attempt=claim.session_id,
        trigger=claim.trigger_id,
        limit=limit,
        minimum=minimum,
        maximum=maximum,
        expected=expected,
        **vars(account),
    )
    return reserved


def reduce_reservation(attempt_id: UUID, amount: Decimal) -> None:
    query = "UPDATE ctx0_sessions SET reserved = %(amount)s WHERE id = %(attempt)s"
    database.execute(query, attempt=attempt_id, amount=amount)


def release_reservation(attempt_id: UUID) -> None:
    reduce_reservation(attempt_id, Decimal(0))


def record_charge(attempt_id: UUID, account: Account, amount: Decimal) -> None:
    """Add `amount` to the account's spend, and release the attempt's reservation."""
    database.execute(
        """
        WITH released AS (UPDATE ctx0_sessions SET reserved = 0 WHERE id = %(attempt)s)
        INSERT INTO ctx0_spend AS s (user_id, day, unit, trigger_name, amount, calls)
        VALUES (%(user_id)s, %(day)s, %(unit)s, %(trigger_name)s, %(amount)s, 1)
        ON CONFLICT (user_id, day, unit, trigger_name)
        DO UPDATE SET amount = s.amount + excluded.amount, calls = s.calls + 1
        """,
        attempt=attempt_id,
        amount=amount,
        **vars(account),
    )


def get_open_reservation(attempt_id: UUID) -> OpenReservation | None:
    """Lock and return the reservation of an attempt whose call never returned."""
    return database.fetch_optional(
        OpenReservation,
        """
        SELECT least(expected_cost, reserved) AS expected_cost, reserved_unit AS unit FROM ctx0_sessions
        WHERE id = %(id)s AND reserved > 0 FOR UPDATE
        """,
        id=attempt_id,
    )


def mark_refused(account: Account, minimum_cost: Decimal, model: str | None) -> None:
    """Record the call that the budget refused, so that held events are released only once it fits."""
    database.execute(
        """
        INSERT INTO ctx0_spend (user_id, day, unit, trigger_name, wanted, wanted_for)
        VALUES (%(user_id)s, %(day)s, %(unit)s, %(trigger_name)s, %(cost)s, %(model)s)
        ON CONFLICT (user_id, day, unit, trigger_name)
        DO UPDATE SET wanted = excluded.wanted, wanted_for = excluded.wanted_for
        """,
        cost=minimum_cost,
        model=model,
        **vars(account),
    )


def list_trigger_spend(user_id: UUID, trigger_name: str, day: date) -> list[DailySpend]:
    return database.fetch_all(
        DailySpend,
        f"""
        SELECT unit, amount, wanted AS refused_cost, wanted_for AS refused_model FROM ctx0_spend
        WHERE {_IS_SAME_TRIGGER} AND day = %(day)s
        """,
        user_id=user_id,
        trigger_name=trigger_name,
        day=day,
    )
