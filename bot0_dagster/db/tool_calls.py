"""Queries on an agent's progress through an event: its checkpoint, its taint and its tool calls."""

from uuid import UUID

from psycopg.types.json import Json as JsonText

from bot0_dagster.db import database
from bot0_dagster.errors import ClaimLostError
from bot0_dagster.models.event import Claim, ToolCall
from bot0_dagster.models.taint import Taint
from bot0_dagster.models.tool_call import SimulatedCall, ToolCallRecord

# Has a row only while the claim is valid. The lock keeps it valid until the write commits.
_CLAIMED_EVENT = """
    SELECT user_id FROM ctx0_trigger_events
    WHERE id = %(event)s AND attempts = %(attempt)s AND status = 'running' FOR SHARE
"""
_IS_THIS_CALL = "event_id = %(event)s AND step = %(step)s AND call_id = %(call_id)s"


def save_checkpoint(claim: Claim, messages: str) -> None:
    if not database.execute(
        """
        UPDATE ctx0_trigger_events SET checkpoint = %(messages)s
        WHERE id = %(event)s AND attempts = %(attempt)s AND status = 'running'
        """,
        event=claim.id,
        attempt=claim.attempt,
        messages=messages,
    ):
        raise ClaimLostError


def save_taint(event_id: UUID, taint: Taint) -> None:
    """Add `taint` to the event. This needs no valid claim: taint only grows, so a late write is harmless."""
    database.execute(
        """
        UPDATE ctx0_trigger_events SET outside_source = coalesce(outside_source, %(outside_source)s),
            local_source = coalesce(local_source, %(local_source)s)
        WHERE id = %(id)s
        """,
        id=event_id,
        **vars(taint),
    )


def get_taint(event_id: UUID) -> Taint:
    query = "SELECT outside_source, local_source FROM ctx0_trigger_events WHERE id = %(id)s"
    return database.fetch_optional(Taint, query, id=event_id) or Taint()


def list_calls(event_id: UUID) -> list[ToolCallRecord]:
    return database.fetch_all(
        ToolCallRecord,
        """
        SELECT id, step, call_id, tool, arguments, status, edited, answer, result, started_at, finished_at
        FROM ctx0_tool_calls WHERE event_id = %(event)s ORDER BY created_at
        """,
        event=event_id,
    )


def start_call(claim: Claim, call: ToolCall) -> None:
    """Record `call` before it runs."""
    if not database.execute(
        f"""
        INSERT INTO ctx0_tool_calls (user_id, event_id, step, call_id, tool, arguments, status, started_at)
        SELECT user_id, %(event)s, %(step)s, %(call_id)s, %(tool)s, %(arguments)s, 'started', now()
        FROM ({_CLAIMED_EVENT}) AS claimed
        ON CONFLICT (event_id, step, call_id) DO UPDATE SET status = 'started', started_at = now()
        """,
        **_build_parameters(claim, call),
    ):
        raise ClaimLostError


def finish_call(claim: Claim, call: ToolCall, result: str) -> None:
    if not database.execute(
        f"""
        UPDATE ctx0_tool_calls SET status = 'finished', result = %(result)s, finished_at = now()
        WHERE {_IS_THIS_CALL} AND EXISTS ({_CLAIMED_EVENT})
        """,
        result=result,
        **_build_parameters(claim, call),
    ):
        raise ClaimLostError


def record_simulated_call(claim: Claim, call: ToolCall) -> None:
    """Record a call that a test did not run. `call.reason` is why a live call would require approval."""
    database.execute(
        f"""
        INSERT INTO ctx0_tool_calls (user_id, event_id, step, call_id, tool, arguments, status, reason)
        SELECT user_id, %(event)s, %(step)s, %(call_id)s, %(tool)s, %(arguments)s, 'simulated', %(reason)s
        FROM ({_CLAIMED_EVENT}) AS claimed
        ON CONFLICT (event_id, step, call_id) DO UPDATE SET status = 'simulated'
        """,
        **_build_parameters(claim, call),
    )


def list_simulated_calls(event_id: UUID) -> list[SimulatedCall]:
    return database.fetch_all(
        SimulatedCall,
        """
        SELECT tool, arguments, reason AS approval_reason FROM ctx0_tool_calls
        WHERE event_id = %(event)s AND status = 'simulated' ORDER BY created_at
        """,
        event=event_id,
    )


def reopen_call(claim: Claim, call: ToolCall) -> None:
    """Allow a call that was suspended by a question to run again."""
    query = f"UPDATE ctx0_tool_calls SET status = 'approved' WHERE {_IS_THIS_CALL}"
    database.execute(query, **_build_parameters(claim, call))


def discard_call(claim: Claim, call: ToolCall) -> None:
    """Delete the record of a call that stopped before any side effect, so that it can request approval."""
    query = f"DELETE FROM ctx0_tool_calls WHERE {_IS_THIS_CALL} AND EXISTS ({_CLAIMED_EVENT})"
    database.execute(query, **_build_parameters(claim, call))


def request_approval(claim: Claim, call: ToolCall) -> UUID:
    """Create an approval request, and return its id. Call this in the transaction that sets `waiting`."""
    approval_id: UUID = database.fetch_value(
        """
        INSERT INTO ctx0_tool_calls
            (user_id, event_id, step, call_id, tool, arguments, schema, status, reason, expires_at)
        SELECT user_id, id, %(step)s, %(call_id)s, %(tool)s, %(arguments)s, %(schema)s, 'asked', %(reason)s,
               now() + make_interval(secs => %(seconds)s)
        FROM ctx0_trigger_events WHERE id = %(event)s
        ON CONFLICT (event_id, step, call_id) DO UPDATE SET status = 'asked', expires_at = excluded.expires_at
        RETURNING id
        """,
        seconds=claim.config.permissions.approval_seconds,
        **_build_parameters(claim, call),
    )
    return approval_id


def _build_parameters(claim: Claim, call: ToolCall) -> dict[str, object]:
    json_values = {"arguments": JsonText(call.arguments), "schema": JsonText(call.schema)}
    return vars(call) | json_values | {"event": claim.id, "attempt": claim.attempt}
