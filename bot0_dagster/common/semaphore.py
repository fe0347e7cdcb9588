"""A semaphore that no holder can block for long."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager


class RevocableSemaphore:
    """When all `size` permits are held, a caller takes the oldest once it is `min_hold_seconds` old."""

    def __init__(self, size: int, min_hold_seconds: float = 0) -> None:
        self.size, self._min_hold_seconds = size, min_hold_seconds
        self._acquired_at: dict[Future[None], float] = {}
        self._queue_lock, self._released = threading.Lock(), threading.Condition()

    @contextmanager
    def acquire(self) -> Iterator[Future[None]]:
        """Yield a future that completes if the permit is revoked."""
        revocation: Future[None] = Future()
        with self._queue_lock, self._released:
            while len(self._acquired_at) >= self.size:
                oldest, acquired_at = next(iter(self._acquired_at.items()))
                if (remaining := acquired_at + self._min_hold_seconds - time.monotonic()) > 0:
                    self._released.wait(remaining)
                else:
                    del self._acquired_at[oldest]
                    oldest.set_result(None)
            self._acquired_at[revocation] = time.monotonic()
        try:
            yield revocation
        finally:
            with self._released:
                self._acquired_at.pop(revocation, None)
                self._released.notify()
