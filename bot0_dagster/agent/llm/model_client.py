"""Sends an attempt's model requests, and adapts them to what the model turns out to accept."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pydantic_ai import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelSettings,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, ModelAPIError, UserError
from pydantic_ai.models import ModelRequestParameters, StreamedResponse

from bot0_dagster.agent import budget
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.circuit_breaker import BreakerGuard
from bot0_dagster.agent.llm import model_errors, token_estimates
from bot0_dagster.agent.llm.message_view import MessageView, has_images
from bot0_dagster.agent.llm.usage_meter import PREFERRED_OUTPUT_TOKENS, RequestSize, UsageMeter
from bot0_dagster.agent.providers import ollama
from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.common import limits
from bot0_dagster.common.text import truncate_end
from bot0_dagster.db import claims
from bot0_dagster.errors import ContextOverflowError
from bot0_dagster.models.providers import PROVIDERS, ModelChoice

# The output limit is reserved from the budget, so it starts lower than a model's maximum.
_INITIAL_OUTPUT_TOKENS = 16_384
_MAX_OUTPUT_TOKENS = 128_000
# Every model accepts this limit.
_SAFE_OUTPUT_TOKENS = 1024
# A reply that was cut is requested again only with at least this multiple of its limit.
_MIN_LIMIT_GROWTH = 1.25

SHORT_PROMPT = "Reply with the word OK."


@dataclass(frozen=True)
class _Measurement:
    """The size that the provider reported for the last request, so only what is new needs an estimate."""

    message_count: int = 0
    input_tokens: int = 0
    # The estimate for that request's instructions and tools.
    fixed_tokens: int = 0


class ModelClient:
    def __init__(self, attempt: AttemptState, breaker: BreakerGuard) -> None:
        self._attempt, self._breaker = attempt, breaker
        self._choice, self._meter = attempt.model_choice, UsageMeter(attempt)
        self._view = MessageView(get_model(self._choice).profile.get("supports_image_input", True))
        self._configured_limit = attempt.config.agent.max_output_tokens
        self._max_output_tokens = self._configured_limit or _MAX_OUTPUT_TOKENS
        # The output limit of the latest request, and its start time until it returns.
        self._output_limit = 0
        self._request_started_at: float | None = None
        self._measured = _Measurement()
        self._cut_limit = attempt.claim.cut_output_limit

    async def request_reply(self, tools: list[ToolDefinition]) -> ModelResponse:
        """Return the next reply, repeating the request while a change to it can help."""
        instructions = self._attempt.instructions
        parameters = ModelRequestParameters(
            function_tools=tools, instruction_parts=[InstructionPart(instructions)]
        )
        fixed_tokens = token_estimates.estimate_text_tokens(instructions)
        fixed_tokens += token_estimates.estimate_tool_tokens(tools)
        cut_reply = None
        while True:
            if cut_reply and self._max_output_tokens <= self._cut_limit:
                # The model accepts no higher limit than the one that cut this reply.
                await self._set_cut_limit(0)
                return cut_reply
            messages = self._view.apply_to(self._attempt.messages)
            measured = self._measured
            unmeasured = messages[measured.message_count :]
            input_tokens = measured.input_tokens + token_estimates.estimate_message_tokens(unmeasured)
            input_tokens += fixed_tokens - measured.fixed_tokens
            try:
                reply = await self._meter.send_request(
                    RequestSize(input_tokens, fixed_tokens, *self._get_output_range()),
                    partial(self.send_messages, messages, parameters),
                )
            except ModelAPIError as error:
                if self._handle_error(error, messages):
                    continue
                raise
            await self._breaker.record_event_success()
            if await ollama.is_prompt_truncated(
                self._choice, reply, input_tokens, measured.input_tokens, unmeasured
            ):
                self._handle_truncation(reply, input_tokens)
            elif self._is_cut_by_own_limit(reply):
                cut_reply = reply
                await self._set_cut_limit(self._output_limit)
            else:
                await self._set_cut_limit(0)
                self._measured = _Measurement(len(messages), reply.usage.input_tokens, fixed_tokens)
                return reply

    async def send_messages(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters, output_limit: int
    ) -> ModelResponse:
        """Send one request. Call this through a UsageMeter."""
        model, on_text = get_model(self._choice), self._attempt.result.on_text
        self._output_limit, self._request_started_at = output_limit, time.monotonic()
        settings = self._build_settings()
        try:
            messages = model.prepare_messages(messages, parameters)
            if on_text or output_limit > PROVIDERS[self._choice.provider].max_unstreamed_tokens:
                async with model.request_stream(messages, settings, parameters) as stream:
                    reply = await _read_stream(stream, on_text or (lambda _: None))
            else:
                reply = await model.request(messages, settings, parameters)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            message = f"its reply could not be read ({truncate_end(str(error), 200)})."
            raise ModelAPIError(self._choice.name, message) from error
        self._request_started_at = None
        await self._breaker.record_success()
        return reply

    def get_pending_seconds(self) -> float:
        """Return how long ago a request that has not returned was sent, or 0 if there is none."""
        return time.monotonic() - self._request_started_at if self._request_started_at else 0

    def _get_output_range(self) -> tuple[int, int]:
        """Return the lowest and the highest output limit with which the next request may be sent."""
        if self._cut_limit:
            lowest, highest = int(_MIN_LIMIT_GROWTH * self._cut_limit), self._max_output_tokens
        else:
            lowest, highest = budget.MIN_OUTPUT_TOKENS, self._configured_limit or _INITIAL_OUTPUT_TOKENS
        return min(lowest, self._max_output_tokens), min(highest, self._max_output_tokens)

    async def _set_cut_limit(self, output_limit: int) -> None:
        """Store `output_limit` with the event, so that no later attempt pays for the same cut reply."""
        if output_limit != self._cut_limit:
            self._cut_limit = output_limit
            await asyncio.to_thread(claims.save_cut_output_limit, self._attempt.claim, output_limit)

    def _build_settings(self) -> ModelSettings:
        settings = ModelSettings(timeout=limits.MODEL_SECONDS, max_tokens=self._output_limit)
        config = self._attempt.config
        if config.agent.temperature is not None:
            settings["temperature"] = float(config.agent.temperature)
        if self._attempt.result.on_text and config.file and not config.file.stream_usage:
            settings["extra_body"] = {"stream_options": None}
        return settings

    def _handle_error(self, error: ModelAPIError, messages: list[ModelMessage]) -> bool:
        """Change the request in a way that may avoid `error`. Return False if there is no such change."""
        self._request_started_at = None
        if not self._choice.needs_max_tokens_field and model_errors.is_output_limit_field_unknown(error):
            self._choice = replace(self._choice, needs_max_tokens_field=True)
            return True
        is_limit_error = model_errors.is_output_limit_error(error, self._output_limit)
        if model_errors.is_context_overflow(error):
            # Some servers count the output limit against the context window.
            return (
                (is_limit_error and self._lower_output_limit(PREFERRED_OUTPUT_TOKENS))
                or self._set_view(self._view.build_compacted_view(self._attempt.messages))
                or (is_limit_error and self._lower_output_limit(_SAFE_OUTPUT_TOKENS))
            )
        if is_limit_error and self._lower_output_limit(_SAFE_OUTPUT_TOKENS):
            return True
        if has_images(messages) and model_errors.may_be_caused_by_images(error):
            return self._set_view(replace(self._view, includes_images=False))
        if self._attempt.replies and model_errors.may_be_context_overflow(error):
            # The model accepted this conversation when it was shorter.
            return self._set_view(self._view.build_compacted_view(self._attempt.messages))
        return False

    def _lower_output_limit(self, min_tokens: int) -> bool:
        """Step down to the next power of two, which most models' maximums are, unless at `min_tokens`."""
        if self._output_limit <= min_tokens:
            return False
        self._max_output_tokens = 1 << ((self._output_limit - 1).bit_length() - 1)
        return True

    def _handle_truncation(self, reply: ModelResponse, input_tokens: int) -> None:
        if not self._set_view(self._view.build_compacted_view(self._attempt.messages)):
            raise ContextOverflowError(
                f"{self._choice}: Ollama truncated the prompt, from about {input_tokens:,} tokens to "
                f"{reply.usage.input_tokens:,}. Raise OLLAMA_CONTEXT_LENGTH on its server."
            )

    def _set_view(self, view: MessageView | None) -> bool:
        if view:
            self._view, self._measured = view, _Measurement()
            self._max_output_tokens = self._configured_limit or _MAX_OUTPUT_TOKENS
        return view is not None

    def _is_cut_by_own_limit(self, reply: ModelResponse) -> bool:
        """A reply that ends well short of the limit was cut by the server's own, which cannot be raised."""
        return (
            reply.finish_reason == "length"
            and self._output_limit < self._max_output_tokens
            and reply.usage.output_tokens > 0.75 * self._output_limit
        )


async def _read_stream(stream: StreamedResponse, on_text: Callable[[str], None]) -> ModelResponse:
    has_text = False
    async for event in stream:
        match event:
            case (
                PartStartEvent(part=TextPart(content=text))
                | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
            ):
                has_text = True
                on_text(text)
            case PartStartEvent(part=ToolCallPart()) if has_text:
                has_text = False
                on_text("\n")
    return stream.get()


async def check_model(choice: ModelChoice) -> None:
    """Send one short request that belongs to no trigger. Raise ResponseError if it fails."""
    request = ModelRequest.user_text_prompt(SHORT_PROMPT)
    try:
        await model_request(get_model(choice), [request], model_settings={"timeout": 60})
    except (AgentRunError, UserError) as error:
        raise model_errors.to_response_error(choice, error) from error
