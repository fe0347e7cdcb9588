"""Waits for a state of another process that no system call reports."""

from collections.abc import Callable

import tenacity


def wait_until[T](condition: Callable[[], T], timeout: float, interval: float = 0.005) -> T | None:
    """Return the first true result of `condition`, or None after `timeout` seconds. Its errors propagate."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        stop=tenacity.stop_after_delay(timeout),
        wait=tenacity.wait_fixed(interval),
        retry_error_callback=lambda _: None,
    )
    return retrying(condition)
