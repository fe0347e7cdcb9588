"""Validates, authorizes, records and runs each tool call. A recorded call is never run a second time."""

import asyncio
import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pydantic import ValidationError
from pydantic_ai import BinaryContent, ToolCallPart, ToolReturnPart

from bot0_dagster.agent import approval_policy, tool_schemas
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tool_interrupts import ApprovalRequiredError, InputRequiredError
from bot0_dagster.agent.tool_threads import run_in_thread
from bot0_dagster.agent.toolbox import ToolsByName
from bot0_dagster.agent.tools.declaration import Arguments, Image, Tool, ToolContext
from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.text import redact_secrets, to_storable, truncate_end
from bot0_dagster.db import tool_calls
from bot0_dagster.errors import Bot0Error, DatabaseUnavailableError
from bot0_dagster.models.event import QUESTION_TOOL, ToolCall
from bot0_dagster.models.taint import Taint
from bot0_dagster.models.tool_call import ToolCallRecord

INTERRUPTED_RESULT = "ERROR: This call was interrupted. Its outcome is unknown: check before you repeat it."
EXPIRED_RESULT = "ERROR: The request expired before anyone decided, so it did not run."
SKIPPED_RESULT = "ERROR: Not run, since it came after a request to the owner. Make it again if it still fits."
SIMULATED_RESULT = "Simulated: this is a test, so the call did not run. Go on as if it had succeeded."
_IMAGE_PLACEHOLDER = "[An image, which is not kept. Ask for it again if you need it.]"

_Content = str | list[str | BinaryContent]


class _InvalidCallError(Exception):
    """The message tells the model how to correct its call."""


@dataclass(frozen=True)
class _Invocation:
    """A call whose tool and arguments are valid."""

    attempt: AttemptState
    tool: Tool
    arguments: Arguments
    # The form in which the call is stored.
    call: ToolCall
    # The decision that allows it to run, if it had to wait for one.
    approval: ToolCallRecord | None


async def execute_tool_call(
    attempt: AttemptState, part: ToolCallPart, tools: ToolsByName
) -> ToolReturnPart | None:
    """Return the call's result for the model, or None if the call waits for a person."""
    try:
        content = await _get_content(attempt, part, tools)
    except _InvalidCallError as error:
        return ToolReturnPart(part.tool_name, str(error), part.tool_call_id, outcome="retried")
    return None if content is None else ToolReturnPart(part.tool_name, content, part.tool_call_id)


async def _get_content(attempt: AttemptState, part: ToolCallPart, tools: ToolsByName) -> _Content | None:
    key = attempt.step, to_storable(part.tool_call_id)
    record = attempt.recorded_calls.get(key)
    if record and (result := _get_recorded_result(record)) is not None:
        return str(exact_json.loads(attempt.masks.unmask_json(exact_json.dumps(result))))
    if not record and _is_step_outdated(attempt):
        return SKIPPED_RESULT
    approval = record if record and record.status == "approved" else None
    # An approved call runs with the arguments that the person saw.
    raw_arguments = attempt.masks.unmask_json(exact_json.dumps(approval.arguments)) if approval else part.args
    tool, arguments = _validate_tool_call(tools, part.tool_name, raw_arguments)
    call = ToolCall(*key, tool.name, attempt.masks.mask_value(part.args_as_dict()))
    return await _dispatch_call(_Invocation(attempt, tool, arguments, call, approval))


def _get_recorded_result(record: ToolCallRecord) -> str | None:
    """Return the result that `record` determines, or None if the call has yet to run."""
    return {
        "finished": record.result,
        "simulated": SIMULATED_RESULT,
        "started": INTERRUPTED_RESULT,
        "expired": EXPIRED_RESULT,
        "denied": f"ERROR: The owner said no. {record.answer or ''}".strip(),
    }.get(record.status)


def _is_step_outdated(attempt: AttemptState) -> bool:
    """Return whether the owner has refused or answered a call since the model chose this step's calls."""
    step = attempt.step
    return any(
        record.step == step and (record.status in ("denied", "expired") or record.tool == QUESTION_TOOL)
        for record in attempt.recorded_calls.values()
    )


def _validate_tool_call(
    tools: ToolsByName, name: str, raw_arguments: str | Arguments | None
) -> tuple[Tool, Arguments]:
    # A prompt or a saved checkpoint may use an alias, such as an MCP tool's name without its prefix.
    matches = [tools[name]] if name in tools else [tool for tool in tools.values() if name in tool.aliases]
    if len(matches) != 1:
        raise _InvalidCallError(f"Unknown tool {name!r}. Your tools: {', '.join(tools) or 'none'}.")
    try:
        return matches[0], tool_schemas.validate_arguments(matches[0], raw_arguments)
    except ValidationError as error:
        details = (
            f"{'.'.join(map(str, detail['loc'])) or 'arguments'}: {detail['msg']}"
            for detail in error.errors()
        )
        raise _InvalidCallError(f"Fix these and call again. {'; '.join(details)}") from None


async def _dispatch_call(invocation: _Invocation) -> _Content | None:
    """Refuse, simulate, suspend or run the call."""
    attempt, tool, arguments = invocation.attempt, invocation.tool, invocation.arguments
    try:
        is_simulated = attempt.claim.is_simulated and tool.effects.is_mutating(arguments)
        reason = (
            None if invocation.approval else approval_policy.get_approval_reason(attempt, tool, arguments)
        )
        # A simulated call reports the refusal that a live call would get.
        for name in tool.effects.path_parameters if is_simulated else ():
            attempt.path_policy.check_path(arguments[name], is_write=True)
    except Exception as error:
        return _format_error(attempt, error)
    if is_simulated:
        call = replace(invocation.call, reason=attempt.masks.mask_value(reason))
        await asyncio.to_thread(tool_calls.record_simulated_call, attempt.claim, call)
        return SIMULATED_RESULT
    if reason:
        _request_approval(invocation, reason)
    # A call may depend on the earlier calls of its step, so it waits if any of those does.
    return None if attempt.result.pending_calls else await _run_call(invocation)


def _request_approval(invocation: _Invocation, reason: str) -> None:
    attempt, schema = invocation.attempt, tool_schemas.get_definition(invocation.tool).parameters_json_schema
    masked_reason = attempt.masks.mask_value(to_storable(reason))
    attempt.result.pending_calls.append(invocation.call.with_approval_request(masked_reason, schema))


async def _run_call(invocation: _Invocation) -> _Content | None:
    attempt, call, effects = invocation.attempt, invocation.call, invocation.tool.effects
    await asyncio.to_thread(tool_calls.start_call, attempt.claim, call)
    has_succeeded = False
    try:
        text, images = _split_result(await _call_function(invocation))
        has_succeeded = True
    except ApprovalRequiredError as error:
        await asyncio.to_thread(tool_calls.discard_call, attempt.claim, call)
        _request_approval(invocation, str(error))
        return None
    except InputRequiredError as error:
        await asyncio.to_thread(tool_calls.reopen_call, attempt.claim, call)
        attempt.result.pending_calls.append(error.question)
        return None
    except DatabaseUnavailableError:
        raise
    except Exception as error:
        text, images = _format_error(attempt, error), []
    text = to_storable(truncate_end(redact_secrets(text, attempt.secrets), limits.TOOL_RESULT_CHARS))
    if (approval := invocation.approval) and approval.edited:
        text = f"The owner changed the arguments to {exact_json.dumps(approval.arguments)}.\n{text}"
    # An error message can quote outside content too.
    is_local = effects.reads_local_data and has_succeeded
    taint = Taint.from_source(call.tool, is_outside=effects.reads_outside_content, is_local=is_local)
    await _save_result(
        attempt, call, attempt.masks.mask_value(text) + _IMAGE_PLACEHOLDER * len(images), taint
    )
    return [*filter(None, [text]), *images] if images else text


async def _call_function(invocation: _Invocation) -> object:
    tool = invocation.tool
    context = ToolContext(
        attempt=invocation.attempt,
        tool_name=tool.name,
        call_id=invocation.call.call_id,
        is_approved=bool(invocation.approval),
    )
    function = partial(tool.function, context, **invocation.arguments)
    return await (function() if inspect.iscoroutinefunction(function) else run_in_thread(function))


async def _save_result(attempt: AttemptState, call: ToolCall, result: str, taint: Taint) -> None:
    """Store the result of a call that has ended, even if the attempt is cancelled meanwhile."""

    def write_rows() -> None:
        attempt.add_taint(taint)
        tool_calls.finish_call(attempt.claim, call, result)

    write_task = asyncio.ensure_future(asyncio.to_thread(write_rows))
    try:
        await asyncio.shield(write_task)
    except asyncio.CancelledError:
        with suppress(Bot0Error):
            await write_task
        raise


def _split_result(result: object) -> tuple[str, list[BinaryContent]]:
    """Return the text and the images of a tool function's return value."""
    parts = [
        BinaryContent(part.data, media_type=part.media_type) if isinstance(part, Image) else part
        for part in (result if isinstance(result, list) else [result])
    ]
    images = [part for part in parts if isinstance(part, BinaryContent)]
    values = [part for part in parts if not isinstance(part, BinaryContent)] if images else [result]
    return "\n".join(value if isinstance(value, str) else exact_json.dumps(value) for value in values), images


def _format_error(attempt: AttemptState, error: Exception) -> str:
    cause = str(error) if isinstance(error, Bot0Error) else f"{type(error).__name__}: {error}"
    return to_storable(f"ERROR: {redact_secrets(cause, attempt.secrets)}")
