"""`run_agent`. A call is an event of the other agent, with that agent's permissions, budget and history."""

import asyncio
import time
from dataclasses import replace

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tools.declaration import Effects, ToolContext, declare_tool
from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import claims, database, tool_calls, triggers
from bot0_dagster.errors import ToolError
from bot0_dagster.models import agent_file
from bot0_dagster.models.event import AttemptResult, Claim, NewEvent
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.response import CommandResponse
from bot0_dagster.models.taint import Taint
from bot0_dagster.models.trigger import Trigger


@declare_tool(Effects(has_side_effects=True), is_offered=lambda attempt: bool(attempt.permissions.agents))
async def run_agent(context: ToolContext, agent_name: str, arguments: str = "") -> Json:
    """Run another agent, and wait for its answer."""
    attempt = context.attempt
    claim = await asyncio.to_thread(
        _claim_callee_event, attempt, agent_file.normalize_name(agent_name), arguments
    )
    result, started_at = AttemptResult(), time.monotonic()
    outcome = await attempt.run_subagent(claim, result)
    await asyncio.to_thread(_add_callee_taint, attempt, claim)
    return {
        "status": outcome.transition.status if outcome else "cancelled",
        "output": result.output or (outcome and outcome.transition.reason),
        "execution_id": claim.id,
        "duration_ms": round((time.monotonic() - started_at) * 1000),
        "total_tokens": result.input_tokens + result.output_tokens,
        "cost_usd": result.cost_usd,
    }


def find_agent(attempt: AttemptState, name: str) -> Trigger | None:
    """Return the trigger `name` among those of the caller's owner."""
    return triggers.get_trigger_by_name(Principal(attempt.claim.user_id), name)


def _claim_callee_event(attempt: AttemptState, name: str, arguments: str) -> Claim:
    caller, file = attempt.claim, attempt.config.file
    callers = [*(caller.payload["callers"] if caller.effective_origin == "call" else []), caller.trigger_name]
    if name not in attempt.permissions.agents or name == caller.trigger_name:
        raise ToolError(f"You may not run {name}.")
    if len(callers) > (max_depth := file.max_agent_depth if file else agent_file.DEFAULT_MAX_AGENT_DEPTH):
        raise ToolError(f"Agents may call each other only {max_depth} deep.")
    if not (agent := find_agent(attempt, name)) or agent.status != "active":
        raise ToolError(f"{name} is {agent.status if agent else 'not loaded'}.")
    payload = {
        "arguments": [arguments] if arguments else [],
        "callers": callers,
        "trusted": caller.is_trusted,
    }
    event = NewEvent("call", attempt.masks.mask_value(payload), depth=caller.depth)
    with database.transaction():
        claim = claims.insert_and_claim_event(agent.id, event, "call")
        tool_calls.save_taint(claim.id, attempt.taint)
    return replace(claim, **vars(attempt.taint))


def _add_callee_taint(attempt: AttemptState, callee: Claim) -> None:
    """Add the callee's taint, which its output carries. A command may have read anything."""
    is_command = isinstance(callee.config.response, CommandResponse)
    command_taint = Taint.from_source(callee.trigger_name, is_outside=is_command, is_local=is_command)
    attempt.add_taint(tool_calls.get_taint(callee.id) | command_taint)
