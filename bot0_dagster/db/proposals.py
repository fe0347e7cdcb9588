"""Queries on ctx0_proposals. A proposal is listed as an approval request that has no event."""

from typing import Literal
from uuid import UUID

from psycopg.types.json import Json as JsonText

from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import database, users
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import DefinitionPlan, OperationPlan, Plan

_COLUMNS = """
    id, NULL AS trigger_id, trigger, NULL AS event_id, tool, arguments, reason, answer, created_at,
    expires_at, coalesce(decision, CASE WHEN expires_at > now() THEN 'pending' ELSE 'expired' END) AS status
"""


def insert_proposal(
    principal: Principal, *, trigger_name: str, action: str, reason: str, arguments: Json, plan: Plan
) -> Approval:
    """`arguments` is what the person is shown, and `plan` is what an approval applies."""
    return database.fetch_one(
        Approval,
        f"""
        INSERT INTO ctx0_proposals (user_id, trigger, tool, reason, arguments, plan, expires_at)
        VALUES (%(user)s, %(trigger)s, %(tool)s, %(reason)s, %(arguments)s, %(plan)s,
                now() + interval '3 d')
        RETURNING {_COLUMNS}
        """,
        user=users.get_current_user_id(principal),
        trigger=trigger_name,
        tool=action,
        reason=reason,
        arguments=JsonText(arguments),
        plan=JsonText(plan),
    )


def list_pending_proposals(principal: Principal) -> list[Approval]:
    return _select_proposals(principal, "decision IS NULL AND expires_at > now() ORDER BY created_at")


def list_latest_proposals(principal: Principal, limit: int) -> list[Approval]:
    return _select_proposals(principal, "true ORDER BY created_at DESC LIMIT %(limit)s", limit=limit)


def list_proposals_in_id_range(principal: Principal, low: UUID, high: UUID) -> list[Approval]:
    return _select_proposals(principal, "id BETWEEN %(low)s AND %(high)s LIMIT 2", low=low, high=high)


def decide_proposal(
    proposal_id: UUID, decision: Literal["approved", "denied"], answer: str | None = None
) -> Plan | None:
    """Record `decision` and return the plan, or return None if the proposal is decided or has expired."""
    plan = database.fetch_value(
        """
        UPDATE ctx0_proposals SET decision = %(decision)s, answer = %(answer)s
        WHERE id = %(id)s AND decision IS NULL AND expires_at > now() RETURNING plan
        """,
        id=proposal_id,
        decision=decision,
        answer=answer,
    )
    if plan is None:
        return None
    return DefinitionPlan(**plan) if "definition" in plan else OperationPlan(**plan)


def reopen_proposal(proposal_id: UUID) -> None:
    database.execute("UPDATE ctx0_proposals SET decision = NULL WHERE id = %(id)s", id=proposal_id)


def _select_proposals(principal: Principal, condition: str, **parameters: object) -> list[Approval]:
    query = f"SELECT {_COLUMNS} FROM ctx0_proposals WHERE user_id = %(user)s AND {condition}"
    return database.fetch_all(Approval, query, user=users.get_current_user_id(principal), **parameters)
