from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import AUTH_ADVICE
from bot0_dagster.execution.attempt_runner import MAX_RETRY_SECONDS, schedule_retry


def create_claim(counted_attempts, max_attempts=100):
    return SimpleNamespace(counted_attempts=counted_attempts, max_attempts=max_attempts)


@given(st.integers(1, 99))
def test_backoff_doubles_up_to_its_maximum_with_jitter(attempt_count):
    expected = min(2**attempt_count, MAX_RETRY_SECONDS)
    assert 0.8 * expected <= schedule_retry(create_claim(attempt_count), "Failed.").retry_in <= 1.2 * expected


@given(st.integers(3, 10**7))
def test_retry_after_is_honoured_up_to_one_day(retry_after):
    assert schedule_retry(create_claim(1), "Failed.", retry_after).retry_in == min(retry_after, 24 * 3600)


def test_last_attempt_fails_with_its_count_and_advice():
    transition = schedule_retry(create_claim(3, max_attempts=3), "Failed.", advice=AUTH_ADVICE)
    assert transition.status == "failed"
    assert transition.reason == "Failed. (3 attempts)"
    assert transition.advice == AUTH_ADVICE
