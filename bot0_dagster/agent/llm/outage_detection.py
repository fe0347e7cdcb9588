"""Distinguishes a provider's outage from a bad event, with a control request that has none of its content."""

import asyncio
from dataclasses import replace
from functools import partial

from pydantic_ai import ModelMessage, ModelRequest
from pydantic_ai.exceptions import ModelAPIError, ModelTimeoutError
from pydantic_ai.models import ModelRequestParameters

from bot0_dagster.agent import budget
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.circuit_breaker import BreakerGuard
from bot0_dagster.agent.llm import model_client, model_errors
from bot0_dagster.agent.llm.usage_meter import RequestSize, UsageMeter
from bot0_dagster.db import claims
from bot0_dagster.errors import ProviderOutageError, ResponseError, RetryableError

CONTROL_TIMEOUT_SECONDS = 30
# A longer Retry-After counts as an outage, since the control request would have to wait for it too.
_MAX_RETRY_AFTER_SECONDS = 10
_CONTROL_SIZE = RequestSize(input_tokens=30, fixed_tokens=0, min_output_tokens=64, max_output_tokens=64)


async def diagnose_error(attempt: AttemptState, breaker: BreakerGuard, error: Exception) -> ResponseError:
    """Return a ProviderOutageError if `error` would hit any event, and otherwise this event's own failure."""
    claim, choice = attempt.claim, attempt.model_choice
    failure = model_errors.to_response_error(choice, error)
    if (
        claim.is_interactive
        or not isinstance(error, ModelAPIError)
        or model_errors.is_context_overflow(error)
    ):
        return failure
    if model_errors.is_account_error(error):
        if not breaker.is_event_suspect:
            return model_errors.to_outage_error(choice, error)
        # More credit can make the same request succeed.
        failure = RetryableError(str(failure), error.retry_after)
    elif model_errors.is_transient(error):
        # A brief fault passes within the retries that block the queue. A timeout has already lasted minutes.
        has_retries = claim.counted_attempts < min(claims.BLOCKING_ATTEMPTS, claim.max_attempts)
        if has_retries and not breaker.open_breaker and not isinstance(error, ModelTimeoutError):
            return failure
        if (error.retry_after or 0) <= _MAX_RETRY_AFTER_SECONDS:
            await asyncio.sleep(error.retry_after or 0)
        elif not breaker.is_event_suspect:
            return model_errors.to_outage_error(choice, error)
    return await detect_outage(attempt, breaker, error) or failure


async def detect_outage(
    attempt: AttemptState, breaker: BreakerGuard, event_error: ModelAPIError | None = None
) -> ProviderOutageError | None:
    """Send the control request, and return the outage if it fails too."""
    await asyncio.to_thread(budget.charge_open_reservation, attempt.claim)
    control = replace(attempt, messages=[], timeout=asyncio.timeout(CONTROL_TIMEOUT_SECONDS))
    messages: list[ModelMessage] = [ModelRequest.user_text_prompt(model_client.SHORT_PROMPT)]
    send = partial(
        model_client.ModelClient(control, breaker).send_messages, messages, ModelRequestParameters()
    )
    try:
        async with control.timeout:
            await UsageMeter(control).send_request(_CONTROL_SIZE, send)
    except TimeoutError:
        return ProviderOutageError("unavailable", f"It sent no reply within {CONTROL_TIMEOUT_SECONDS} s.")
    except ModelAPIError as error:
        # A different rejection concerns the control request itself, and shows that the provider is up.
        if (
            model_errors.is_transient(error)
            or model_errors.is_account_error(error)
            or (event_error and model_errors.is_same_rejection(error, event_error))
        ):
            return model_errors.to_outage_error(attempt.model_choice, error)
        await breaker.record_success()
    return None
