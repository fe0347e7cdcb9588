"""The errors that a detector raises, and their classification. No message is parsed here."""

import errno
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus

from bot0_dagster.errors import Bot0Error, ComposioError, HttpError
from bot0_dagster.models.poll import ErrorClass, PollFailure

_ROUTING_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)


class SourceError(Bot0Error):
    """The source's content does not match the detector's options."""

    code = "source_mismatch"


class SourceUnavailableError(SourceError):
    """The source failed in a way that a later poll may not."""

    code = "source_unavailable"
    retryable = True


class NetworkUnreachableError(SourceUnavailableError):
    """Name resolution or routing failed."""

    code = "network_unreachable"


class SourceAuthError(SourceError):
    """The source rejected the poll's credentials."""

    code = "source_auth"


class AllSourcesFailedError(SourceError):
    """Each of a detector's sources failed, with the corresponding item of `errors`."""

    code = "all_sources_failed"

    def __init__(self, message: str, errors: Sequence[Exception]) -> None:
        super().__init__(message)
        self.errors = errors


def build_failure(error: Exception, message: str = "", fallback: ErrorClass = "source") -> PollFailure:
    """Classify `error` by its type, status and `retryable` flag. `fallback` is the class of all others."""
    message = message or describe_error(error)
    if isinstance(error, AllSourcesFailedError):
        failures = [build_failure(cause, fallback=fallback) for cause in error.errors]
        # The poll may succeed later if any one of its sources may.
        primary = max(failures, key=lambda one: (one.error_class == "transient", one.error_class == "auth"))
        return replace(primary, message=message)
    is_network_error = any(map(_is_network_error, iterate_causes(error)))
    return PollFailure(
        error_class="transient" if is_network_error else _classify_error(error) or fallback,
        message=message,
        retry_after=error.retry_after if isinstance(error, Bot0Error) else None,
        is_network_error=is_network_error,
    )


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, Bot0Error) else f"{type(error).__name__}: {error}"


def iterate_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and each exception in its chain, ending with the root cause."""
    cause: BaseException | None = error
    while cause:
        yield cause
        cause = cause.__cause__ or cause.__context__


def _classify_error(error: Exception) -> ErrorClass | None:
    if isinstance(error, ConnectionError | TimeoutError) or (
        isinstance(error, Bot0Error) and error.retryable
    ):
        return "transient"
    status = error.status if isinstance(error, HttpError | ComposioError) else None
    if isinstance(error, SourceAuthError) or status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return "auth"
    return None


def _is_network_error(error: BaseException) -> bool:
    is_routing_error = isinstance(error, OSError) and error.errno in _ROUTING_ERRNOS
    return is_routing_error or isinstance(error, socket.gaierror | NetworkUnreachableError)
