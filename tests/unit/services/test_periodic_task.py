"""The interval and the error handling of a periodic task."""

import threading

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.services.periodic_task import PeriodicTask


def raise_expected_error():
    raise Bot0Error("The database is down.")


@pytest.mark.parametrize(("result", "expected"), [(None, 10), (2.5, 2.5), (60.0, 10), (3, 10), (True, 10)])
def test_only_a_float_result_shortens_the_interval(result, expected):
    assert PeriodicTask([lambda: result], interval_seconds=10).run_once() == expected


@pytest.mark.parametrize("failing_function", [raise_expected_error, lambda: 1 / 0])
def test_error_is_logged_and_the_next_function_runs(caplog, failing_function):
    assert PeriodicTask([failing_function, lambda: 1.0], interval_seconds=10).run_once() == 1
    assert len(caplog.records) == 1


def test_quiet_task_logs_no_expected_error(caplog):
    PeriodicTask([raise_expected_error], interval_seconds=10, is_quiet=True).run_once()
    assert not caplog.records


def test_task_repeats_until_it_is_stopped():
    stop, calls = threading.Event(), threading.Semaphore(0)
    PeriodicTask([calls.release], interval_seconds=0.001).start(stop)
    assert all(calls.acquire(timeout=5) for _ in range(3))
    [thread] = [thread for thread in threading.enumerate() if thread.name == "release"]
    stop.set()
    thread.join(5)
    assert not thread.is_alive()
