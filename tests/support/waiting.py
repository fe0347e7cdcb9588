import time


def wait_until(condition, timeout=30, interval=0.05):
    """Wait until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s"
        time.sleep(interval)
    return result
