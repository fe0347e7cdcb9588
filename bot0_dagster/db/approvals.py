"""Queries on the tool calls that require a person's decision."""

from uuid import UUID

from psycopg.types.json import Json as JsonText

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import database, signals, users
from bot0_dagster.models.approval import Approval, Decision
from bot0_dagster.models.principal import Principal

_SELECT = """
    SELECT c.id, t.id AS trigger_id, t.name AS trigger, c.event_id, c.tool, c.arguments,
           c.reason, c.answer, c.created_at, c.expires_at,
           CASE WHEN c.decision IS NOT NULL THEN c.decision WHEN e.status <> 'waiting' THEN 'withdrawn'
                WHEN c.expires_at <= now() THEN 'expired' ELSE 'pending' END AS status
    FROM ctx0_tool_calls c
    JOIN ctx0_trigger_events e ON e.id = c.event_id JOIN ctx0_triggers t ON t.id = e.trigger_id
    WHERE c.expires_at IS NOT NULL
"""
# This includes an overdue request whose expiry is not yet recorded.
_IS_UNDECIDED = "c.status = 'asked' AND c.decision IS NULL AND e.status = 'waiting'"


def list_pending(principal: Principal) -> list[Approval]:
    return _select_approvals(principal, f"{_IS_UNDECIDED} ORDER BY c.created_at")


def list_latest(principal: Principal, limit: int) -> list[Approval]:
    """Return the latest requests of any status, oldest first."""
    return _select_approvals(principal, "true ORDER BY c.created_at DESC LIMIT %(limit)s", limit=limit)[::-1]


def list_overdue() -> list[Approval]:
    """Return the undecided requests of all users that are past their expiry."""
    return database.fetch_all(Approval, f"{_SELECT} AND {_IS_UNDECIDED} AND c.expires_at <= now()")


def list_by_id_range(principal: Principal, low: UUID, high: UUID) -> list[Approval]:
    """Return at most two requests in the id range, which shows whether a prefix is unique."""
    return _select_approvals(principal, "c.id BETWEEN %(low)s AND %(high)s LIMIT 2", low=low, high=high)


def list_pending_by_event_range(principal: Principal, low: UUID, high: UUID) -> list[Approval]:
    """Return the undecided requests of the events in the id range."""
    condition = f"{_IS_UNDECIDED} AND c.event_id BETWEEN %(low)s AND %(high)s"
    return _select_approvals(principal, condition, low=low, high=high)


def get_argument_schema(approval_id: UUID) -> Json:
    """Return the JSON schema that the request's edited arguments must satisfy."""
    return database.fetch_value("SELECT schema FROM ctx0_tool_calls WHERE id = %(id)s", id=approval_id)


def record_decision(
    approval: Approval, decision: Decision, answer: str | None = None, arguments: Json = None
) -> bool:
    """Record `decision`, and requeue the event if no other request blocks it.

    Return False if the request is already decided or withdrawn. An overdue one accepts only `expired`.
    """
    with database.transaction():
        lock_event = "SELECT FROM ctx0_trigger_events WHERE id = %(event)s AND status = 'waiting' FOR UPDATE"
        if not database.execute(lock_event, event=approval.event_id) or not database.execute(
            """
            UPDATE ctx0_tool_calls SET status = %(decision)s, decision = %(decision)s, answer = %(answer)s,
                arguments = coalesce(%(arguments)s::json, arguments), edited = %(edited)s, decided_at = now()
            WHERE id = %(id)s AND status = 'asked' AND (expires_at <= now()) = (%(decision)s = 'expired')
            """,
            id=approval.id,
            decision=decision,
            answer=answer,
            arguments=None if arguments is None else JsonText(arguments),
            edited=arguments is not None,
        ):
            return False
        if database.execute(
            """
            UPDATE ctx0_trigger_events e SET status = 'pending', reason = NULL WHERE id = %(event)s
                AND NOT EXISTS (SELECT FROM ctx0_tool_calls WHERE event_id = e.id AND status = 'asked')
            """,
            event=approval.event_id,
        ):
            signals.send("events")
    return True


def _select_approvals(principal: Principal, condition: str, **parameters: object) -> list[Approval]:
    query = f"{_SELECT} AND c.user_id = %(user)s AND {condition}"
    return database.fetch_all(Approval, query, user=users.get_current_user_id(principal), **parameters)
