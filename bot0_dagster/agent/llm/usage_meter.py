"""Reserves the cost of each model request within the limits and budgets, and then records its actual cost."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby

from pydantic_ai import ModelResponse, RequestUsage
from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError, ModelTimeoutError, UserError

from bot0_dagster.agent import budget
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.llm import pricing
from bot0_dagster.agent.llm.pricing import Rates
from bot0_dagster.agent.llm.token_estimates import estimate_message_tokens
from bot0_dagster.common import limits
from bot0_dagster.db import spend
from bot0_dagster.errors import AttemptLimitError
from bot0_dagster.models.spend import Account

# Charged for a request that never returns.
_EXPECTED_OUTPUT_TOKENS = 1000
# A request waits for the others in flight, if they leave it a lower output limit than this.
PREFERRED_OUTPUT_TOKENS = 4096


@dataclass(frozen=True)
class RequestSize:
    input_tokens: int
    # The instructions and tools, which every event of the trigger sends.
    fixed_tokens: int
    min_output_tokens: int
    max_output_tokens: int


class UsageMeter:
    """Counts an event's requests: those in its checkpoint, and all of this attempt's, also discarded ones."""

    def __init__(self, attempt: AttemptState) -> None:
        self._attempt = attempt
        self._used_tokens = sum(reply.usage.total_tokens for reply in attempt.replies)
        self._used_usd = sum((reply.usage.cost or 0 for reply in attempt.replies), Decimal(0))

    async def send_request(
        self, size: RequestSize, send: Callable[[int], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        """Call `send` with an output limit within `size` that no limit or budget can be exceeded by."""
        attempt = self._attempt
        rates = await pricing.get_rates(attempt.model_choice, size.input_tokens)
        max_output_tokens = self._compute_output_limit(size, rates)

        def compute_amount(output_tokens: int) -> Decimal:
            output_tokens = min(max(output_tokens, size.min_output_tokens), max_output_tokens)
            return rates.compute_amount(size.input_tokens, output_tokens)

        cost = budget.Cost(
            rates.unit,
            minimum=compute_amount(size.min_output_tokens),
            expected=compute_amount(_EXPECTED_OUTPUT_TOKENS),
            preferred=compute_amount(PREFERRED_OUTPUT_TOKENS),
            maximum=compute_amount(max_output_tokens),
            fixed=rates.compute_amount(size.fixed_tokens, budget.MIN_OUTPUT_TOKENS),
            model=str(attempt.model_choice),
        )
        with attempt.pause_timeout():
            account, reserved = await budget.acquire_reservation(attempt.claim, cost)
        try:
            reply = await send(size.min_output_tokens + int((reserved - cost.minimum) / rates.output))
        except (ModelHTTPError, ModelConnectionError, UserError) as error:
            # The provider bills nothing for a request that it refused or never got.
            if not isinstance(error, ModelTimeoutError) or error.phase != "read":
                await asyncio.to_thread(spend.release_reservation, attempt.claim.session_id)
            raise
        await self._charge_reply(reply, size, rates, account)
        return reply

    def _compute_output_limit(self, size: RequestSize, rates: Rates) -> int:
        """Return the highest output limit that stays within the event's limits on tokens and cost."""
        trigger_limits = self._attempt.config.limits
        output_limits = {
            f"{trigger_limits.max_session_tokens:,} tokens": (
                trigger_limits.max_session_tokens - self._used_tokens - size.input_tokens
            )
        }
        if rates.unit == "usd" and (max_cost := trigger_limits.max_cost_usd) is not None:
            remaining_usd = max_cost - self._used_usd - size.input_tokens * rates.input
            output_limits[budget.format_amount(max_cost, "usd")] = int(remaining_usd / rates.output)
        for description, output_limit in output_limits.items():
            if output_limit < size.min_output_tokens:
                raise AttemptLimitError(f"Stopped at the limit of {description} a session.")
        return min(size.max_output_tokens, *output_limits.values())

    async def _charge_reply(
        self, reply: ModelResponse, size: RequestSize, rates: Rates, account: Account
    ) -> None:
        attempt, result = self._attempt, self._attempt.result
        result.input_tokens += reply.usage.input_tokens
        result.output_tokens += reply.usage.output_tokens
        if not reply.usage.total_tokens:
            # A server that reports no usage must not be free.
            reply.usage = RequestUsage(
                input_tokens=size.input_tokens,
                output_tokens=estimate_message_tokens([reply]),
                cost=reply.usage.cost,
            )
        self._used_tokens += reply.usage.total_tokens
        amount = Decimal(reply.usage.total_tokens)
        if (cost := await pricing.compute_cost(attempt.model_choice, reply, rates)) is not None:
            reply.usage.cost = amount = cost
            account = replace(account, unit="usd")
            self._used_usd += cost
            result.cost_usd = (result.cost_usd or 0) + cost
        await asyncio.to_thread(spend.record_charge, attempt.claim.session_id, account, amount)


def check_tool_call_limits(attempt: AttemptState) -> None:
    """Raise AttemptLimitError if the event has made too many calls, or repeats one call."""
    trigger_limits = attempt.config.limits
    calls = [call for reply in attempt.replies for call in reply.tool_calls]
    if len(calls) > trigger_limits.max_tool_calls:
        raise AttemptLimitError(
            f"Stopped at the limit of {trigger_limits.max_tool_calls:,} tool calls a session."
        )
    if trigger_limits.loop_detection:
        for (tool_name, _), group in groupby(calls, lambda call: (call.tool_name, call.args)):
            if (repeat_count := len(list(group))) > limits.IDENTICAL_CALLS:
                raise AttemptLimitError(
                    f"Stopped: the model made the same {tool_name} call {repeat_count} times."
                )
