import errno
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import Bot0Error, ComposioError, HttpError
from bot0_dagster.sources.polling.engine.failure_tracking import MAX_PROBE_DELAY, get_probe_delay
from bot0_dagster.sources.polling.poll_failures import (
    AllSourcesFailedError,
    SourceAuthError,
    SourceError,
    SourceUnavailableError,
    build_failure,
)
from bot0_dagster.sources.polling.worker.detector_reply import DetectorReply

MISLEADING_MESSAGES = st.sampled_from(["503", "401 Unauthorized", "rate limit", "timed out", "getaddrinfo"])


@pytest.mark.parametrize(
    ("error", "error_class"),
    [
        (HttpError(429, ""), "transient"),
        (HttpError(503, ""), "transient"),
        (HttpError(401, ""), "auth"),
        (HttpError(403, ""), "auth"),
        (HttpError(404, "Unavailable"), "source"),
        (ComposioError("", 502), "transient"),
        (ComposioError("", 401), "auth"),
        (SourceAuthError(), "auth"),
        (ConnectionResetError(), "transient"),
        (TimeoutError(), "transient"),
        (RuntimeError("unavailable"), "source"),
        (AllSourcesFailedError("", [HttpError(404, ""), HttpError(401, "")]), "auth"),
        (AllSourcesFailedError("", [HttpError(401, ""), TimeoutError(), SourceError()]), "transient"),
    ],
)
def test_an_error_is_classified_by_its_type_and_status(error, error_class):
    assert build_failure(error).error_class == error_class


@given(MISLEADING_MESSAGES | st.text())
def test_a_message_does_not_affect_the_class(message):
    assert build_failure(SourceError(message)).error_class == "source"
    assert build_failure(SourceUnavailableError(message)).error_class == "transient"


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (socket.gaierror(socket.EAI_AGAIN, ""), True),
        (OSError(errno.ENETUNREACH, ""), True),
        (ConnectionRefusedError(), False),
    ],
)
def test_a_network_error_is_found_in_the_exception_chain(cause, expected):
    error = Bot0Error("The request failed.")
    error.__cause__ = cause
    assert build_failure(error).is_network_error is expected


def test_a_failure_crosses_the_process_boundary_as_data():
    failure = build_failure(ComposioError("Slow down.", 429, retry_after=90))
    reply = DetectorReply(stdout="", log="", failure=failure, filtered_count=0, is_reusable=True)
    assert DetectorReply.from_bytes(reply.to_bytes()).failure == failure


@pytest.mark.parametrize(
    ("failure_count", "retry_after", "expected_seconds"),
    [
        (5, None, 60),
        (7, 30, 240),
        (5, 3600, 3600),
        (10_000, None, MAX_PROBE_DELAY.total_seconds()),
        (5, 1e12, MAX_PROBE_DELAY.total_seconds()),
    ],
)
def test_the_probe_delay_is_a_bounded_backoff(failure_count, retry_after, expected_seconds):
    assert get_probe_delay(failure_count, retry_after).total_seconds() == expected_seconds
