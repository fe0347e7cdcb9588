"""Values that are built once in each process."""

import functools
import os
import threading
from collections.abc import Callable


def once_per_process[T](build: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but racing threads share one value and a forked child builds its own."""
    values: dict[int, T] = {}
    lock = threading.Lock()

    @functools.wraps(build)
    def get_value() -> T:
        pid = os.getpid()
        if pid not in values:
            with lock:
                if pid not in values:
                    values[pid] = build()
        return values[pid]

    return get_value
