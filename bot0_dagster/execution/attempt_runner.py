"""Runs one attempt at one event, and commits its outcome."""

import logging
import random
from dataclasses import replace
from typing import TYPE_CHECKING

from bot0_dagster.agent import budget, circuit_breaker
from bot0_dagster.common.text import format_count, to_storable, truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.db import attempts, claims, database, events, signals, triggers
from bot0_dagster.errors import Advice, Bot0Error, BudgetExceededError, NoModelError, ResponseError
from bot0_dagster.execution import outcome_reports, shell_command
from bot0_dagster.models.attempt import AttemptStatus
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, Claim, HoldReason, StatusTransition
from bot0_dagster.models.providers import choose_model, get_response_model
from bot0_dagster.models.response import AgentResponse, CommandResponse
from bot0_dagster.notifications.rendering import summarize_payload

if TYPE_CHECKING:
    from bot0_dagster.agent.attempt_state import SubagentRunner

FIRST_RETRY_SECONDS = 2
MAX_RETRY_SECONDS = 3600

_log = logging.getLogger(__name__)


async def run_attempt(claim: Claim, result: AttemptResult, run_subagent: SubagentRunner) -> StatusTransition:
    """Run the trigger's response, which fills in `result`, and return the event's next status.

    `run_subagent` runs the event that an agent creates by calling another agent.
    """
    try:
        await _run_response(claim, result, run_subagent)
    except circuit_breaker.OpenBreakerError as error:
        result.log = str(error)
        return error.transition
    except circuit_breaker.OutOfOrderProbeError as error:
        return StatusTransition("pending", str(error), counts_as_attempt=False)
    except (NoModelError, BudgetExceededError) as error:
        result.log = str(error)
        if claim.is_interactive:
            return StatusTransition("failed", str(error))
        reason: HoldReason = "no model" if isinstance(error, NoModelError) else "budget"
        return StatusTransition("held", reason, counts_as_attempt=False, hold_reason=reason)
    except Bot0Error as error:
        # Any other error, such as an invalid setting, is not caused by the event, so it is always retried.
        if isinstance(error, ResponseError) and not error.retryable:
            return StatusTransition("failed", str(error), advice=error.advice)
        return schedule_retry(claim, str(error), error.retry_after, error.advice)
    except Exception as error:
        _log.exception("Event %s of %s raised an unexpected error", claim.id, claim.trigger_name)
        return schedule_retry(claim, f"{type(error).__name__}: {truncate_end(str(error), 500)}")
    if result.pending_calls:
        tool_names = ", ".join(dict.fromkeys(call.tool for call in result.pending_calls))
        return StatusTransition("waiting", f"for a decision on {tool_names}", counts_as_attempt=False)
    return StatusTransition("completed")


def schedule_retry(
    claim: Claim, reason: str, retry_after: float | None = None, advice: Advice | None = None
) -> StatusTransition:
    """Return `pending` with an exponential backoff of at least `retry_after`, or `failed` at the limit."""
    attempt_count = claim.counted_attempts
    if attempt_count >= claim.max_attempts:
        suffix = f" ({format_count(attempt_count, 'attempt')})" if attempt_count > 1 else ""
        return StatusTransition("failed", reason + suffix, advice=advice)
    backoff = min(FIRST_RETRY_SECONDS * 2 ** (attempt_count - 1), MAX_RETRY_SECONDS)
    min_delay = min(retry_after or 0, circuit_breaker.MAX_RETRY_AFTER_SECONDS)
    return StatusTransition("pending", reason, max(backoff * random.uniform(0.8, 1.2), min_delay))


def commit_outcome(outcome: AttemptOutcome, is_recovery: bool = False) -> bool:
    """Commit the event's status, the attempt and any notification together. False means a lost claim.

    `is_recovery` means that the caller is not the process that ran the attempt.
    """
    claim, result = outcome.claim, outcome.result
    reason = outcome.transition.reason
    transition = replace(outcome.transition, reason=reason and to_storable(reason))
    with database.transaction():
        if not triggers.lock_against_deletion(claim.trigger_id):
            # Of a deleted trigger, only the spend is kept.
            result = replace(result, output="", log="", transcript=[])
        is_applied = claims.apply_transition(claim, transition)
        if is_recovery and not is_applied:
            # The attempt has committed its own outcome in the meantime.
            return False
        if transition.status != "completed":
            budget.charge_open_reservation(claim)
        status = _get_attempt_status(transition) if is_applied else "interrupted"
        attempts.finish_attempt(claim.session_id, status, transition.reason, result)
        if is_applied:
            outcome_reports.record_outcome(replace(outcome, transition=transition))
            _hold_queue(claim, transition)
        if is_recovery:
            signals.send("events")
    return is_applied


def recover_abandoned_claims() -> None:
    """Count each lost worker as a failed attempt, so that an event that kills its worker ends `failed`."""
    for claim in claims.list_abandoned_claims():
        transition = schedule_retry(claim, "Its worker died or stopped renewing the lease.")
        commit_outcome(AttemptOutcome(claim, transition, AttemptResult()), is_recovery=True)


def preload_model() -> None:
    """Import the default model's libraries before the first event needs them."""
    choice = choose_model(None, get_settings())
    from bot0_dagster.agent import loop

    loop.warm_up(choice)


async def _run_response(claim: Claim, result: AttemptResult, run_subagent: SubagentRunner) -> None:
    match claim.config.response:
        case CommandResponse(response_command=command):
            await shell_command.run_command(command, claim, result)
        case AgentResponse():
            choice = get_response_model(claim.config)
            # This import takes seconds, which a command or a notification should not cost.
            from bot0_dagster.agent import loop

            async with circuit_breaker.guard_attempt(claim, choice) as guard:
                await loop.run_agent_loop(claim, choice, result, guard, run_subagent)
        case _:
            result.output = summarize_payload(claim.payload)


def _hold_queue(claim: Claim, transition: StatusTransition) -> None:
    """Hold the trigger's other pending events, if their attempts would end in the same hold."""
    if isinstance(transition, circuit_breaker.OutageTransition):
        circuit_breaker.hold_queue(claim, transition)
    elif transition.hold_reason == "budget":
        events.hold_pending_events(claim.trigger_id, "budget")


def _get_attempt_status(transition: StatusTransition) -> AttemptStatus:
    if transition.status == "pending":
        return "failed" if transition.counts_as_attempt else "interrupted"
    return transition.status
