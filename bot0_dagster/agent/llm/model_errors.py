"""Classifies the errors of model requests, by pydantic-ai's categories wherever it has one."""

import re

from pydantic_ai.exceptions import (
    ContentFilterError,
    ModelAPIError,
    ModelAuthenticationError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRequestRejectedError,
    OutputTokenLimitExceeded,
    UnexpectedModelBehavior,
)

from bot0_dagster.common.text import collapse_whitespace, redact_secrets, truncate_end
from bot0_dagster.errors import (
    ContextOverflowError,
    OutageCause,
    ProviderOutageError,
    ResponseError,
    RetryableError,
)
from bot0_dagster.models.providers import ModelChoice

# The wording of llama.cpp, LM Studio and Ollama, for which pydantic-ai has no category.
_CONTEXT_OVERFLOW = re.compile(
    r"(?i)exceed\w*.{0,30}context.(size|length|window)|greater than the context length"
)
_OUTPUT_LIMIT_FIELD = re.compile(r"(?i)max_?(completion|output|new)?_?tokens")
_UNKNOWN_FIELD = re.compile(r"(?i)unknown|unrecognized|unsupported|not (supported|permitted|allowed)")
_IMAGE_INPUT = re.compile(r"(?i)\b(image|vision|multimodal)")
# A longer word is taken for a random id, even if it has no digit.
_MAX_WORD_CHARS = 20


def is_transient(error: Exception) -> bool:
    """Return whether the same request may succeed later, without any action by the owner."""
    if isinstance(error, ModelRequestRejectedError | ModelQuotaExceededError) or is_context_overflow(error):
        return False
    if isinstance(error, ModelHTTPError):
        return error.status_code >= 500 or error.status_code in (408, 409, 429)
    is_final = isinstance(error, ContentFilterError | OutputTokenLimitExceeded)
    return isinstance(error, ModelAPIError | UnexpectedModelBehavior) and not is_final


def is_account_error(error: ModelAPIError) -> bool:
    """Return whether the key or its credit is at fault. A 403 may be a guardrail against one event."""
    is_key_refused = isinstance(error, ModelAuthenticationError) and _get_status(error) != 403
    return is_key_refused or isinstance(error, ModelQuotaExceededError)


def is_context_overflow(error: Exception) -> bool:
    if isinstance(error, ModelContextWindowExceededError) or _get_status(error) == 413:
        return True
    return _get_status(error) in (400, 500) and bool(_CONTEXT_OVERFLOW.search(str(error)))


def may_be_context_overflow(error: ModelAPIError) -> bool:
    """Servers reject a prompt that is too long with any wording and one of these statuses."""
    return _get_status(error) in (400, 422) and not is_account_error(error)


def is_output_limit_error(error: ModelAPIError, output_limit: int) -> bool:
    """Return whether a rejection names the limit's field, or an overflow its value."""
    body = str(error.body)
    if is_context_overflow(error) and re.search(rf"\b{output_limit}\b", body):
        return True
    return _get_status(error) in (400, 413, 422) and bool(_OUTPUT_LIMIT_FIELD.search(body))


def is_output_limit_field_unknown(error: ModelAPIError) -> bool:
    body = str(error.body)
    return not is_transient(error) and "max_completion_tokens" in body and bool(_UNKNOWN_FIELD.search(body))


def may_be_caused_by_images(error: ModelAPIError) -> bool:
    """Servers reject an image with any wording and a 4xx status, or name it in a 500."""
    if _get_status(error) == 500:
        return bool(_IMAGE_INPUT.search(str(error.body)))
    return _get_status(error) in (400, 404, 415, 422) and not is_account_error(error)


def is_same_rejection(first: ModelAPIError, second: ModelAPIError) -> bool:
    """Compare statuses, and the messages too if the status may concern one request's content."""
    status = _get_status(first)
    if status != _get_status(second):
        return False
    return status not in (None, 400, 422) or _mask_ids(first) == _mask_ids(second)


def to_response_error(choice: ModelChoice, error: Exception) -> ResponseError:
    """Return the failure of the event alone."""
    message = _sanitize_message(choice, f"{choice}: {error}")
    if is_transient(error):
        return RetryableError(message, getattr(error, "retry_after", None))
    return ContextOverflowError(message) if is_context_overflow(error) else ResponseError(message)


def to_outage_error(choice: ModelChoice, error: ModelAPIError) -> ProviderOutageError:
    cause: OutageCause = "unavailable" if is_transient(error) else "rejected"
    if isinstance(error, ModelAuthenticationError):
        cause = "key"
    elif isinstance(error, ModelQuotaExceededError):
        cause = "quota"
    return ProviderOutageError(cause, _sanitize_message(choice, _describe_body(error)), error.retry_after)


def _get_status(error: Exception) -> int | None:
    return error.status_code if isinstance(error, ModelHTTPError) else None


def _describe_body(error: ModelAPIError) -> str:
    """Return the status and the provider's message, without fields that vary, such as a request id."""
    if not isinstance(error, ModelHTTPError):
        return str(error)
    body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
    # OpenRouter's message is generic, and `metadata` has the upstream provider's.
    fields = (body.get("message", body), body.get("metadata")) if isinstance(body, dict) else (body,)
    return ": ".join([f"HTTP {error.status_code}", *(str(field) for field in fields if field)])


def _mask_ids(error: ModelAPIError) -> list[str]:
    """Return the words of the error's message, without those that look like an id or a number."""
    words = re.findall(r"[\w-]+", _describe_body(error))
    return [word for word in words if len(word) <= _MAX_WORD_CHARS and not any(map(str.isdigit, word))]


def _sanitize_message(choice: ModelChoice, message: str) -> str:
    return truncate_end(redact_secrets(collapse_whitespace(message), [choice.api_key or ""]), 1000)
