"""Alternates model requests and tool calls until the model gives its output or a call waits for a person.

The models and messages are pydantic-ai's. The loop is not, since its `Agent` doubles an attempt's CPU time.
"""

import asyncio
from contextlib import AsyncExitStack

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    RetryInfo,
    ToolReturnPart,
)
from pydantic_ai.exceptions import AgentRunError, UserError

from bot0_dagster.agent import tool_executor, tool_schemas
from bot0_dagster.agent.attempt_state import AttemptState, SubagentRunner
from bot0_dagster.agent.circuit_breaker import BreakerGuard
from bot0_dagster.agent.llm import outage_detection, pricing, reply_validation, usage_meter
from bot0_dagster.agent.llm.model_client import ModelClient
from bot0_dagster.agent.prompts import initial_messages
from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.agent.toolbox import Toolbox, ToolsByName, open_toolbox
from bot0_dagster.agent.tools import memory, registry
from bot0_dagster.common import durations, exact_json, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import to_storable, truncate_end
from bot0_dagster.db import tool_calls
from bot0_dagster.errors import AttemptLimitError, ResponseError, RetryableError
from bot0_dagster.models.event import AttemptResult, Claim
from bot0_dagster.models.providers import ModelChoice

_MAX_CONSECUTIVE_ERRORS = 3
_EMPTY_REPLY_FEEDBACK = "Please return text or call a tool."
_UNPARSED_CALL_FEEDBACK = (
    "That tool call was plain text, so it did not run. Make a real one, or answer without it."
)
_TRUNCATION_NOTE = "… [truncated: the model ran out of output tokens]"


def warm_up(choice: ModelChoice) -> None:
    """Build the model, its rates and the tool schemas, so that the first event does not wait for them."""
    get_model(choice)
    pricing.get_published_rates(choice, input_tokens=1)
    for tool in registry.list_built_in_tools():
        tool_schemas.get_definition(tool)


async def run_agent_loop(
    claim: Claim,
    choice: ModelChoice,
    result: AttemptResult,
    breaker: BreakerGuard,
    run_subagent: SubagentRunner,
) -> None:
    """Start the event's conversation, or resume its checkpoint. `result` is filled in even on an error."""
    result.model = str(choice)
    timeout_seconds = claim.config.limits.max_session_seconds
    timeout = asyncio.timeout(timeout_seconds)
    attempt = AttemptState(
        claim=claim, model_choice=choice, result=result, timeout=timeout, run_subagent=run_subagent
    )
    client = None
    try:
        async with timeout, AsyncExitStack() as stack:
            await memory.add_section_name_taint(attempt)
            toolbox = await open_toolbox(attempt, stack)
            if claim.checkpoint:
                await _restore_checkpoint(attempt, claim.checkpoint)
            else:
                attempt.messages += await initial_messages.build_initial_messages(attempt)
                await toolbox.report_unmatched_patterns()
            client = ModelClient(attempt, breaker)
            await _run_conversation(attempt, toolbox, client)
    except TimeoutError:
        # Without this check, a provider that hangs would fail every event at its time limit.
        is_hanging = client and client.get_pending_seconds() > outage_detection.CONTROL_TIMEOUT_SECONDS
        may_be_outage = is_hanging and not claim.is_interactive
        if may_be_outage and (outage := await outage_detection.detect_outage(attempt, breaker)):
            raise outage from None
        limit = durations.format_duration(timeout_seconds)
        raise AttemptLimitError(f"Stopped at the limit of {limit} a session.") from None
    except (AgentRunError, UserError) as error:
        raise await outage_detection.diagnose_error(attempt, breaker, error) from error
    finally:
        new_messages = [message for message in attempt.messages if not initial_messages.is_history(message)]
        result.transcript = _serialize_messages(attempt, new_messages)


async def _restore_checkpoint(attempt: AttemptState, checkpoint: str) -> None:
    attempt.messages += ModelMessagesTypeAdapter.validate_json(attempt.masks.unmask_json(checkpoint))
    records = await asyncio.to_thread(tool_calls.list_calls, attempt.claim.id)
    attempt.recorded_calls = {(record.step, record.call_id): record for record in records}


def _serialize_messages(attempt: AttemptState, messages: list[ModelMessage]) -> Json:
    return attempt.masks.mask_value(ModelMessagesTypeAdapter.dump_python(messages, mode="json"))


async def _run_conversation(attempt: AttemptState, toolbox: Toolbox, client: ModelClient) -> None:
    # Consecutive invalid calls, by tool name. None counts the replies that had neither a call nor an output.
    error_counts: dict[str | None, int] = {}
    while not attempt.result.pending_calls:
        tools = await toolbox.list_offered_tools()
        if not isinstance(reply := attempt.messages[-1], ModelResponse):
            reply = await _request_reply(attempt, tools, client)
        if reply.tool_calls:
            invalid_names = await _execute_tool_calls(attempt, reply, tools)
            error_counts = {name: error_counts.get(name, 0) + 1 for name in invalid_names}
        elif reply_validation.has_text(reply) and not reply_validation.has_unparsed_tool_call(reply, tools):
            attempt.result.output = _get_output(attempt, reply)
            return
        else:
            feedback = _UNPARSED_CALL_FEEDBACK if reply_validation.has_text(reply) else _EMPTY_REPLY_FEEDBACK
            attempt.messages.append(ModelRequest([RetryFeedbackPart(feedback, retry=RetryInfo("no_output"))]))
            error_counts = {None: error_counts.get(None, 0) + 1}
        _check_error_counts(attempt.model_choice, reply, error_counts)


async def _request_reply(attempt: AttemptState, tools: ToolsByName, client: ModelClient) -> ModelResponse:
    """Append the model's next reply. One with tool calls is saved as the checkpoint before any call runs."""
    reply = await client.request_reply([tool_schemas.get_definition(tool) for tool in tools.values()])
    attempt.messages.append(reply)
    reply_validation.validate_reply(attempt.model_choice, reply)
    if reply.tool_calls:
        usage_meter.check_tool_call_limits(attempt)
        checkpoint = exact_json.dumps(_serialize_messages(attempt, attempt.messages))
        await asyncio.to_thread(tool_calls.save_checkpoint, attempt.claim, checkpoint)
    return reply


async def _execute_tool_calls(attempt: AttemptState, reply: ModelResponse, tools: ToolsByName) -> set[str]:
    """Append the results of the reply's calls, and return the names of the tools whose call was invalid."""
    results: list[ToolReturnPart] = []
    try:
        # Sequentially, so that a retry finds them recorded in the same order.
        for call in reply.tool_calls:
            if result := await tool_executor.execute_tool_call(attempt, call, tools):
                results.append(result)
    finally:
        attempt.messages.append(ModelRequest(results))
    return {result.tool_name for result in results if result.outcome == "retried"}


def _get_output(attempt: AttemptState, reply: ModelResponse) -> str:
    text = truncate_end(attempt.masks.mask_value(to_storable(reply.text or "")), limits.OUTPUT_CHARS)
    return text + _TRUNCATION_NOTE if reply.finish_reason == "length" else text


def _check_error_counts(choice: ModelChoice, reply: ModelResponse, counts: dict[str | None, int]) -> None:
    for tool_name, count in counts.items():
        if count <= _MAX_CONSECUTIVE_ERRORS:
            continue
        if tool_name is not None:
            raise ResponseError(f"{choice}: it made {count} invalid calls to {tool_name} in a row.")
        if reply_validation.has_text(reply):
            raise RetryableError(
                f"{choice}: {count} replies in a row had a tool call as text, which the server did not parse."
            )
        raise RetryableError(f"{choice}: {count} replies in a row were empty.")
