"""Errors whose messages are shown to users. Code branches on their class, `code` or `retryable`."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import ClassVar, Literal, NamedTuple

OutageCause = Literal["key", "quota", "rejected", "unavailable"]


class Advice(NamedTuple):
    """The text of the improvement note that a failed response adds to its trigger."""

    diagnosis: str
    fix: str


AUTH_ADVICE = Advice("The response's credentials were refused.", "Re-authenticate the connection.")


def is_retryable_status(status: int) -> bool:
    """Return whether an HTTP request that failed with `status` may succeed if it is repeated."""
    return status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500


class Bot0Error(Exception):
    """The base class. The message names the cause and, if there is one, the fix."""

    # A stable identifier of the kind of error. Each subclass declares its own.
    code: ClassVar[str] = "error"
    # Whether the same operation may succeed later, with no change by the user.
    retryable: bool = False
    # The minimum delay in seconds before a retry, if a server requested one.
    retry_after: float | None = None
    advice: Advice | None = None


class FieldError(Bot0Error):
    """One field of a trigger definition is invalid."""

    code = "invalid_field"

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def wrap_field_errors(field: str) -> Iterator[None]:
    """Re-raise any Bot0Error from the block as a FieldError for `field`."""
    try:
        yield
    except Bot0Error as error:
        raise FieldError(field, str(error)) from None


class NotFoundError(Bot0Error):
    """No record has the given name or id."""

    code = "not_found"


class ForbiddenError(Bot0Error):
    """The user or token lacks permission for the operation."""

    code = "forbidden"


class JsonDepthError(Bot0Error):
    """A JSON value exceeds the nesting limit."""

    code = "json_too_deep"


class ComposioError(Bot0Error):
    """A request to Composio failed with the HTTP status `status`."""

    code = "composio_error"

    def __init__(self, message: str, status: int, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after
        self.retryable = is_retryable_status(status)
        self.advice = AUTH_ADVICE if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) else None


class HttpError(Bot0Error):
    """A polled source responded with the HTTP error status `status`."""

    code = "http_error"

    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(status, reason)
        self.status, self._reason = status, reason
        self.retryable = is_retryable_status(status)

    def __str__(self) -> str:
        return f"The source answered {self.status} {self._reason or ''}".strip() + "."


class DatabaseUnavailableError(Bot0Error):
    """Postgres could not be started or reached."""

    code = "database_unavailable"
    retryable = True


class NoModelError(Bot0Error):
    """A prompt requires a model, and the settings configure none."""

    code = "no_model"


class BudgetExceededError(Bot0Error):
    """The rest of a daily budget does not cover the next call."""

    code = "budget_exceeded"
    retryable = True


class ToolError(Bot0Error):
    """A tool call failed or was denied. The model receives the message, and the attempt continues."""

    code = "tool_error"


class ResponseError(Bot0Error):
    """A response failed. Its event is retried only if the error is `retryable`."""

    code = "response_failed"


class RetryableError(ResponseError):
    """A response failed for a transient reason."""

    code = "response_transient"
    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ProviderOutageError(ResponseError):
    """A model request failed for a reason that applies to every request to that model."""

    code = "provider_outage"
    retryable = True

    def __init__(self, cause: OutageCause, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.cause, self.retry_after = cause, retry_after


class ContextOverflowError(ResponseError):
    """A model request exceeds the model's context window."""

    code = "context_overflow"
    advice = Advice(
        "The prompt does not fit the model's context window.",
        "Shorten the prompt or the payload, or use a model or server with a larger context window.",
    )


class AttemptLimitError(ResponseError):
    """An attempt reached its limit on tool calls, tokens, time or cost."""

    code = "attempt_limit"
    advice = Advice(
        "The agent was stopped at a limit.", "Narrow its prompt, or raise the limit with `bot0 edit`."
    )


class ClaimLostError(ResponseError):
    """A write was rejected because its attempt no longer holds the event."""

    code = "claim_lost"

    def __init__(self) -> None:
        super().__init__("The event was cancelled, or claimed by another attempt.")
