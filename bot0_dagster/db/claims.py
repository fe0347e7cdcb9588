"""Queries that lease events to attempts. A claim enforces pause, daemon, concurrency, rate and order."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from uuid import UUID

from bot0_dagster.common import limits
from bot0_dagster.db import daemons, database, events, trigger_rows
from bot0_dagster.db.database import Row
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.event import Claim, NewEvent, Origin, StatusTransition
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.system import process_identity

# The inbox offers an event again if no run has claimed it within this time.
REOFFER_SECONDS = 20

# An event that waits for a retry blocks the later events of its trigger, until this many failures defer it.
BLOCKING_ATTEMPTS = 3
# The second column of idx_events_pending: the due time of a deferred event, and NULL for any other.
DEFERRED_UNTIL = f"CASE WHEN attempts - excused_attempts >= {BLOCKING_ATTEMPTS} THEN available_at END"

# Defines `claimable`: the oldest events of each trigger, up to its number of free slots. Only a probe may
# overtake an event that a circuit breaker holds. Ordering by `slot` gives round-robin among triggers.
# `backlog` is a skip scan over trigger ids, so the cost does not depend on the length of a queue.
_CLAIMABLE = f"""
    WITH RECURSIVE backlog (trigger_id) AS (
        (SELECT trigger_id FROM ctx0_trigger_events WHERE status = 'pending' ORDER BY trigger_id LIMIT 1)
        UNION ALL
        SELECT (SELECT trigger_id FROM ctx0_trigger_events
                WHERE status = 'pending' AND trigger_id > backlog.trigger_id ORDER BY trigger_id LIMIT 1)
        FROM backlog WHERE trigger_id IS NOT NULL
    ), claimable AS (
        SELECT e.id, e.seq, e.offered_at, busy.running + e.ordinal AS slot
        FROM backlog b
        JOIN ctx0_triggers t ON t.id = b.trigger_id,
        LATERAL (SELECT count(*) AS running FROM ctx0_trigger_events
                 WHERE trigger_id = t.id AND status = 'running') busy,
        LATERAL (SELECT CASE WHEN t.rate_count > 0 THEN t.rate_count - (
                     SELECT count(*) FROM ctx0_sessions WHERE trigger_id = t.id AND status <> 'held'
                         AND started_at > now() - make_interval(secs => t.rate_seconds)) END AS quota) rate,
        LATERAL (SELECT greatest(least(t.concurrency - busy.running, rate.quota), 0) AS slots OFFSET 0) free,
        LATERAL (SELECT min(seq) AS seq FROM ctx0_trigger_events
                 WHERE trigger_id = t.id AND status = 'held' AND breaker_id IS NOT NULL) held,
        LATERAL (SELECT *, row_number() OVER (ORDER BY seq) AS ordinal FROM (
                     (SELECT id, seq, offered_at, available_at, breaker_id FROM ctx0_trigger_events
                      WHERE trigger_id = t.id AND status = 'pending' AND {DEFERRED_UNTIL} IS NULL
                      ORDER BY {DEFERRED_UNTIL}, seq LIMIT free.slots)
                     UNION ALL
                     (SELECT id, seq, offered_at, available_at, breaker_id FROM ctx0_trigger_events
                      WHERE trigger_id = t.id AND status = 'pending' AND {DEFERRED_UNTIL} <= now()
                      ORDER BY {DEFERRED_UNTIL}, seq LIMIT free.slots)
                     ORDER BY seq LIMIT free.slots) oldest) e
        WHERE t.target_daemon_id = %(daemon)s AND t.status IN ('active', 'error_paused')
          AND coalesce(t.id = %(external)s::uuid, NOT t.external)
          AND e.available_at <= now() AND (e.breaker_id IS NOT NULL OR coalesce(e.seq < held.seq, true))
    )
"""

_CLAIM_COLUMNS = f"""
    e.id, e.type, e.payload, e.attempts AS attempt, e.attempts - e.excused_attempts AS counted_attempts,
    e.session_id, e.images, e.origin, e.depth, e.checkpoint, e.user_id,
    e.is_simulated, e.sample_origin, e.outside_source, e.local_source, t.cron_timezone AS timezone,
    e.outage_failed_at IS NOT NULL AS has_outage_failure, e.cut_output_limit,
    t.id AS trigger_id, t.name AS trigger_name, t.type AS trigger_type,
    ARRAY(SELECT section FROM ctx0_memory WHERE trigger_id = t.id ORDER BY section LIMIT 50)
        AS memory_sections,
    {trigger_rows.EXECUTION_COLUMNS}
"""

# For a statement that selects by id. With the plain column, and statistics from an idle period, the planner
# scans the whole partial index of that status instead of using the primary key.
_UNINDEXED_STATUS = "status || ''"

# Leases the events in `selected`, inserts an attempt for each, and selects the columns of a Claim.
_START_ATTEMPTS = f"""
    claimed AS (
        UPDATE ctx0_trigger_events SET status = 'running', reason = NULL, attempts = attempts + 1,
            claimed_by = %(daemon)s, holder = %(holder)s, session_id = gen_random_uuid(),
            lease_expires_at = now() + interval '{limits.EVENT_LEASE_SECONDS} s'
        WHERE id = ANY(ARRAY(SELECT id FROM selected)) AND {_UNINDEXED_STATUS} = 'pending' RETURNING *
    ), started AS (
        INSERT INTO ctx0_sessions
            (id, user_id, trigger_id, trigger_name, event_id, attempt, daemon_id, run_id)
        SELECT e.session_id, e.user_id, t.id, t.name, e.id, e.attempts, e.claimed_by, %(run)s
        FROM claimed e JOIN ctx0_triggers t ON t.id = e.trigger_id
    )
    SELECT {_CLAIM_COLUMNS}, %(run)s::text AS run_id
"""
_FROM_CLAIMED = "FROM claimed e JOIN ctx0_triggers t ON t.id = e.trigger_id ORDER BY e.seq"


def lock_claims(daemon_id: UUID) -> AbstractContextManager[None]:
    """Return a transaction during which no other process claims events for `daemon_id`."""
    return database.advisory_lock(f"claim {daemon_id}")


def has_concurrency_slot(trigger_id: UUID) -> bool:
    return bool(
        database.fetch_value(
            """
            SELECT concurrency > (SELECT count(*) FROM ctx0_trigger_events
                                  WHERE trigger_id = t.id AND status = 'running')
            FROM ctx0_triggers t WHERE id = %(id)s
            """,
            id=trigger_id,
        )
    )


def offer_events(daemon_id: UUID, limit: int) -> list[UUID]:
    """Mark as offered, and return, the claimable events for which no run was requested recently."""
    return database.fetch_column(
        f"""
        {_CLAIMABLE}
        UPDATE ctx0_trigger_events SET offered_at = now(),
            first_offered_at = CASE WHEN offered_at IS NULL THEN now()
                                    ELSE coalesce(first_offered_at, offered_at) END
        WHERE id = ANY(ARRAY(
            SELECT id FROM claimable
            WHERE offered_at IS NULL OR offered_at < now() - interval '{REOFFER_SECONDS} s'
            ORDER BY slot, seq LIMIT %(limit)s))
        RETURNING id
        """,
        daemon=daemon_id,
        external=None,
        limit=limit,
    )


def list_unclaimed_triggers(daemon_id: UUID, min_seconds: float) -> list[str]:
    """Return the names of the triggers with a claimable event that was first offered `min_seconds` ago."""
    return database.fetch_column(
        f"""
        {_CLAIMABLE}
        SELECT t.name FROM claimable JOIN ctx0_trigger_events e USING (id)
        JOIN ctx0_triggers t ON t.id = e.trigger_id
        WHERE e.offered_at IS NOT NULL AND e.first_offered_at < now() - make_interval(secs => %(seconds)s)
        GROUP BY t.id ORDER BY t.name
        """,
        daemon=daemon_id,
        external=None,
        seconds=min_seconds,
    )


def claim_events(
    daemon_id: UUID,
    run_id: str | None,
    preferred_ids: Sequence[UUID],
    limit: int,
    external_trigger_id: UUID | None = None,
) -> list[Claim]:
    """Claim up to `limit` events: those in `preferred_ids` first, and then round-robin among triggers.

    The events of an external trigger are claimed only if it is `external_trigger_id`, which excludes others.
    """
    with lock_claims(daemon_id):
        rows = database.fetch_rows(
            f"""
            {_CLAIMABLE}, selected AS (
                SELECT id FROM claimable
                ORDER BY id = ANY(%(preferred)s::uuid[]) DESC, slot, seq LIMIT %(limit)s
            ), {_START_ATTEMPTS},
                EXISTS (SELECT FROM ctx0_circuit_breakers WHERE closed_at IS NULL) AS is_any_breaker_open
            {_FROM_CLAIMED}
            """,
            daemon=daemon_id,
            holder=process_identity.get_current_process_key(),
            run=run_id,
            external=external_trigger_id,
            preferred=list(preferred_ids),
            limit=limit,
        )
    return [_parse_claim(row) for row in rows]


def claim_event(daemon_id: UUID, event_id: UUID) -> Claim:
    """Claim one pending event, regardless of pause, concurrency, rate and order."""
    row = database.fetch_row(
        f"WITH selected AS (SELECT %(id)s::uuid AS id), {_START_ATTEMPTS} {_FROM_CLAIMED}",
        id=event_id,
        daemon=daemon_id,
        holder=process_identity.get_current_process_key(),
        run=None,
    )
    if not row:
        raise Bot0Error(
            f"Cannot claim event {event_id}: its status is no longer `pending`. See `bot0 logs {event_id}`."
        )
    return _parse_claim(row)


def insert_and_claim_event(trigger_id: UUID, event: NewEvent, origin: Origin) -> Claim:
    """Insert `event` and claim it in one transaction, so that no run can claim it first."""
    with database.transaction():
        [event_id] = events.insert_events(trigger_id, [event], origin=origin)
        return claim_event(daemons.get_local_daemon().id, event_id)


def claim_external_events(trigger: Trigger) -> list[Claim]:
    """Claim events for another Dagster deployment. They have no lease: only a run's status ends them."""
    with database.transaction():
        claims = claim_events(trigger.target_daemon_id, None, [], trigger.queueing.concurrency, trigger.id)
        database.execute(
            "UPDATE ctx0_trigger_events SET holder = NULL, lease_expires_at = NULL WHERE id = ANY(%(ids)s)",
            ids=[claim.id for claim in claims],
        )
    return claims


def list_external_claims(trigger_id: UUID) -> list[Claim]:
    return _list_running_claims("e.trigger_id = %(id)s AND e.lease_expires_at IS NULL", id=trigger_id)


def renew_leases(claims: Sequence[Claim]) -> set[UUID]:
    """Extend the leases that are over 10 s old, and return the attempt ids of the claims still valid."""
    attempt_ids = database.fetch_column(
        f"""
        WITH valid AS (
            SELECT id, session_id FROM ctx0_trigger_events WHERE status = 'running'
                AND (id, attempts) IN (SELECT * FROM unnest(%(ids)s::uuid[], %(attempts)s::int[]))
        ), renewed AS (
            UPDATE ctx0_trigger_events e
            SET lease_expires_at = now() + interval '{limits.EVENT_LEASE_SECONDS} s'
            FROM valid WHERE e.id = valid.id AND e.session_id = valid.session_id
                AND e.lease_expires_at < now() + interval '{limits.EVENT_LEASE_SECONDS - 10} s')
        SELECT session_id FROM valid
        """,
        ids=[claim.id for claim in claims],
        attempts=[claim.attempt for claim in claims],
    )
    return set(attempt_ids)


def save_cut_output_limit(claim: Claim, output_limit: int) -> None:
    database.execute(
        """
        UPDATE ctx0_trigger_events SET cut_output_limit = %(limit)s
        WHERE id = %(id)s AND attempts = %(attempt)s
        """,
        id=claim.id,
        attempt=claim.attempt,
        limit=output_limit,
    )


def apply_transition(claim: Claim, transition: StatusTransition) -> bool:
    """Set the event's status. Return False if it was cancelled, or claimed by another attempt.

    This sends no signal, since the consumer that ran the attempt claims again immediately.
    """
    return bool(
        database.execute(
            f"""
            UPDATE ctx0_trigger_events SET status = %(status)s, reason = %(reason)s,
                hold_reason = %(hold_reason)s, offered_at = NULL, holder = NULL, lease_expires_at = NULL,
                excused_attempts = excused_attempts + (NOT %(counts_as_attempt)s)::int,
                available_at = now() + make_interval(secs => %(retry_in)s),
                breaker_id = CASE WHEN %(status)s = 'pending' THEN breaker_id END,
                checkpoint = CASE WHEN %(status)s <> 'completed' THEN checkpoint END,
                finished_at = CASE WHEN %(status)s IN ('completed', 'failed', 'cancelled') THEN now() END
            WHERE id = %(id)s AND attempts = %(attempt)s AND {_UNINDEXED_STATUS} = 'running'
            """,
            id=claim.id,
            attempt=claim.attempt,
            **vars(transition),
        )
    )


def list_abandoned_claims() -> list[Claim]:
    """Return the claims whose lease has expired, or whose process on this machine has died."""
    holders = database.fetch_column(
        "SELECT DISTINCT holder FROM ctx0_trigger_events WHERE status = 'running'"
    )
    if not holders:
        return []
    dead_holders = [holder for holder in holders if holder and process_identity.is_process_dead(holder)]
    # An external claim has no lease. It expires when its trigger is no longer external.
    is_expired = "coalesce(e.lease_expires_at < now(), NOT t.external)"
    return _list_running_claims(f"({is_expired} OR e.holder = ANY(%(dead)s))", dead=dead_holders)


def _list_running_claims(condition: str, **parameters: object) -> list[Claim]:
    rows = database.fetch_rows(
        f"""
        SELECT {_CLAIM_COLUMNS}, (SELECT run_id FROM ctx0_sessions WHERE id = e.session_id)
        FROM ctx0_trigger_events e JOIN ctx0_triggers t ON t.id = e.trigger_id
        WHERE e.status = 'running' AND {condition}
        """,
        **parameters,
    )
    return [_parse_claim(row) for row in rows]


def _parse_claim(row: Row) -> Claim:
    config = trigger_rows.pop_execution_config(row)
    return Claim(config=config, **row)
