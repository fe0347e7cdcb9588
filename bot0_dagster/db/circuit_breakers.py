"""Queries on circuit breakers, and on the events that they hold. Only the tables' owner can read breakers."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.db import daemons, database, signals
from bot0_dagster.errors import OutageCause
from bot0_dagster.models.principal import OPERATOR

MIN_PROBE_SECONDS = 10
MAX_PROBE_SECONDS = 300

# The probe interval is half the age of the outage, within the limits above.
_PROBE_INTERVAL = f"""
    least(greatest((now() - opened_at) / 2, interval '{MIN_PROBE_SECONDS} s'),
          interval '{MAX_PROBE_SECONDS} s')
"""
_IS_HELD = "status = 'held' AND breaker_id IS NOT NULL"
_IS_HELD_BY_BREAKER = f"{_IS_HELD} AND breaker_id = %(id)s"
_BREAKER_COLUMNS = "id, outage_id, cause, reason, alert_at <= now() AS is_alert_due"


@dataclass(frozen=True, kw_only=True)
class Breaker:
    id: UUID
    outage_id: UUID
    cause: OutageCause
    reason: str
    is_alert_due: bool


@dataclass(frozen=True, kw_only=True)
class Hold:
    """The breaker that holds a trigger's oldest held event."""

    trigger_id: UUID
    breaker_id: UUID
    is_probe_due: bool


@dataclass(frozen=True, kw_only=True)
class Outage:
    id: UUID
    model: str


def find_open_breaker(breaker_id: UUID) -> Breaker | None:
    query = f"SELECT {_BREAKER_COLUMNS} FROM ctx0_circuit_breakers WHERE id = %(id)s AND closed_at IS NULL"
    with database.confine(OPERATOR):
        return database.fetch_optional(Breaker, query, id=breaker_id)


def is_probe(breaker_id: UUID, event_id: UUID) -> bool:
    """Return whether `event_id` was released as a probe, or else takes the probe that is due."""
    query = "SELECT breaker_id = %(id)s FROM ctx0_trigger_events WHERE id = %(event)s"
    return bool(database.fetch_value(query, id=breaker_id, event=event_id)) or _take_due_probe(breaker_id)


def has_older_held_event(event_id: UUID) -> bool:
    """Return whether a breaker holds an event that precedes `event_id` in its trigger's queue."""
    query = f"""SELECT EXISTS (SELECT FROM ctx0_trigger_events
                               WHERE trigger_id = e.trigger_id AND seq < e.seq AND {_IS_HELD})
                FROM ctx0_trigger_events e WHERE id = %(id)s"""
    return bool(database.fetch_value(query, id=event_id))


def record_failure(
    breaker_id: UUID,
    account_id: UUID,
    model: str,
    cause: OutageCause,
    reason: str,
    retry_after: float,
    realert_delay: float,
) -> Breaker:
    """Open the breaker unless it is open for `cause`, and schedule its next probe.

    If it closed within the last hour after the same cause, its alert is due only after `realert_delay`.
    """
    with database.advisory_lock(f"circuit breaker {account_id}"):
        has_opened = database.execute(
            """
            INSERT INTO ctx0_circuit_breakers AS b (id, account_id, model, cause, reason, outage_id)
            VALUES (%(id)s, %(account)s, %(model)s, %(cause)s, %(reason)s, coalesce(
                (SELECT outage_id FROM ctx0_circuit_breakers
                 WHERE account_id = %(account)s AND cause = %(cause)s AND closed_at IS NULL LIMIT 1),
                gen_random_uuid()))
            ON CONFLICT (id) DO UPDATE SET cause = excluded.cause, reason = excluded.reason,
                outage_id = excluded.outage_id, opened_at = now(), next_probe_at = now(), closed_at = NULL,
                alert_at = now() + CASE WHEN b.cause = excluded.cause AND b.closed_at > now() - interval '1 h'
                                        THEN make_interval(secs => %(delay)s) ELSE interval '0' END
            WHERE b.closed_at IS NOT NULL OR b.cause <> excluded.cause
            """,
            id=breaker_id,
            account=account_id,
            model=model,
            cause=cause,
            reason=reason,
            delay=realert_delay,
        )
        if has_opened:
            database.execute(
                f"UPDATE ctx0_trigger_events SET reason = %(reason)s WHERE {_IS_HELD_BY_BREAKER}",
                id=breaker_id,
                reason=reason,
            )
        return database.fetch_one(
            Breaker,
            f"""
            UPDATE ctx0_circuit_breakers
            SET next_probe_at = now() + greatest({_PROBE_INTERVAL}, make_interval(secs => %(retry_after)s))
            WHERE id = %(id)s RETURNING {_BREAKER_COLUMNS}
            """,
            id=breaker_id,
            retry_after=retry_after,
        )


def close_breaker(breaker_id: UUID) -> Outage | None:
    """Close the breaker, and return its outage, or None if it was already closed.

    The outage's other breakers probe immediately under a new id, so only one that still fails alerts again.
    """
    with database.transaction():
        account_query = "SELECT account_id FROM ctx0_circuit_breakers WHERE id = %(id)s"
        with database.advisory_lock(f"circuit breaker {database.fetch_value(account_query, id=breaker_id)}"):
            return database.fetch_optional(
                Outage,
                """
                WITH closed AS (
                    UPDATE ctx0_circuit_breakers SET closed_at = now() WHERE id = %(id)s AND closed_at IS NULL
                    RETURNING outage_id, model, gen_random_uuid() AS next_outage_id
                ), others AS (
                    UPDATE ctx0_circuit_breakers b SET outage_id = next_outage_id, next_probe_at = now()
                    FROM closed WHERE b.outage_id = closed.outage_id AND b.id <> %(id)s)
                SELECT outage_id AS id, model FROM closed
                """,
                id=breaker_id,
            )


def hold_events(trigger_id: UUID, breaker: Breaker, *, include_probes: bool = False) -> None:
    """Hold the trigger's pending events, and refund the attempts that they have used."""
    database.execute(
        """
        UPDATE ctx0_trigger_events
        SET status = 'held', hold_reason = 'outage', reason = %(reason)s, breaker_id = %(breaker)s,
            excused_attempts = attempts
        WHERE id IN (SELECT id FROM ctx0_trigger_events WHERE trigger_id = %(trigger)s AND status = 'pending'
                         AND (%(include_probes)s OR breaker_id IS DISTINCT FROM %(breaker)s)
                     FOR UPDATE SKIP LOCKED)
        """,
        trigger=trigger_id,
        breaker=breaker.id,
        reason=breaker.reason,
        include_probes=include_probes,
    )


def hold_event(event_id: UUID, breaker: Breaker, *, has_failed: bool) -> None:
    """Attach an event that its attempt has just set to `held` to `breaker`, and refund its attempts."""
    database.execute(
        """
        UPDATE ctx0_trigger_events
        SET reason = %(reason)s, breaker_id = %(breaker)s, excused_attempts = attempts,
            outage_failed_at = CASE WHEN %(has_failed)s THEN now() ELSE outage_failed_at END
        WHERE id = %(id)s
        """,
        id=event_id,
        breaker=breaker.id,
        reason=breaker.reason,
        has_failed=has_failed,
    )


def clear_outage_failures(event_id: UUID) -> None:
    """Reset `outage_failed_at` on `event_id` and on the later events of its trigger."""
    database.execute(
        """
        UPDATE ctx0_trigger_events SET outage_failed_at = NULL WHERE id = ANY(ARRAY(
            SELECT later.id FROM ctx0_trigger_events e JOIN ctx0_trigger_events later USING (trigger_id)
            WHERE e.id = %(id)s AND later.seq >= e.seq AND later.outage_failed_at IS NOT NULL
            FOR UPDATE OF later SKIP LOCKED))
        """,
        id=event_id,
    )


def list_holds() -> list[Hold]:
    """Return a hold for each local, unpaused trigger that has one, least recently probed first."""
    return database.fetch_all(
        Hold,
        f"""
        SELECT t.id AS trigger_id, e.breaker_id, coalesce(b.next_probe_at <= now(), false) AS is_probe_due
        FROM ctx0_triggers t,
        LATERAL (SELECT seq, breaker_id FROM ctx0_trigger_events WHERE trigger_id = t.id AND {_IS_HELD}
                 ORDER BY seq LIMIT 1) e
        LEFT JOIN ctx0_circuit_breakers b ON b.id = e.breaker_id AND b.closed_at IS NULL
        WHERE t.target_daemon_id = %(daemon)s AND t.status IN ('active', 'error_paused')
        ORDER BY (SELECT max(outage_failed_at) FROM ctx0_trigger_events WHERE trigger_id = t.id) NULLS FIRST,
                 e.seq
        """,
        daemon=daemons.get_local_daemon().id,
    )


def get_hold_reason(trigger_id: UUID) -> str | None:
    """Return the description of the outage for which the trigger's events are held, if there is one."""
    query = f"SELECT reason FROM ctx0_trigger_events WHERE trigger_id = %(id)s AND {_IS_HELD} LIMIT 1"
    reason: str | None = database.fetch_value(query, id=trigger_id)
    return reason


def has_held_events(breaker_id: UUID) -> bool:
    query = f"SELECT EXISTS (SELECT FROM ctx0_trigger_events WHERE {_IS_HELD_BY_BREAKER})"
    return bool(database.fetch_value(query, id=breaker_id))


def release_probe(hold: Hold) -> None:
    """Queue the trigger's least recently probed event as the probe, unless another event has taken it."""
    with database.transaction():
        if _take_due_probe(hold.breaker_id) and database.execute(
            f"""
            UPDATE ctx0_trigger_events
            SET status = 'pending', hold_reason = NULL, offered_at = NULL, available_at = now()
            WHERE status = 'held' AND id = (
                SELECT id FROM ctx0_trigger_events
                WHERE trigger_id = %(trigger)s AND {_IS_HELD_BY_BREAKER}
                ORDER BY outage_failed_at NULLS FIRST, seq LIMIT 1)
            """,
            trigger=hold.trigger_id,
            id=hold.breaker_id,
        ):
            signals.send("events")


def release_events(breaker_id: UUID, trigger_id: UUID | None = None) -> None:
    """Queue the events that the breaker holds, for one trigger or for all."""
    if database.execute(
        f"""
        UPDATE ctx0_trigger_events
        SET status = 'pending', hold_reason = NULL, reason = NULL, offered_at = NULL, breaker_id = NULL
        WHERE {_IS_HELD_BY_BREAKER} AND trigger_id = coalesce(%(trigger)s, trigger_id)
        """,
        id=breaker_id,
        trigger=trigger_id,
    ):
        signals.send("events")


def _take_due_probe(breaker_id: UUID) -> bool:
    query = f"""UPDATE ctx0_circuit_breakers SET next_probe_at = now() + {_PROBE_INTERVAL}
                WHERE id = %(id)s AND next_probe_at <= now()"""
    return bool(database.execute(query, id=breaker_id))
