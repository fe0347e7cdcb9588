"""Calls functions at an interval, in a thread that survives their errors."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass

from bot0_dagster.db import signals
from bot0_dagster.errors import Bot0Error

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PeriodicTask:
    """Each task has its own thread, so that a slow one delays no other."""

    # Called in order. One that returns a float shortens the next wait to that many seconds.
    functions: Sequence[Callable[[], object]]
    interval_seconds: float
    _: KW_ONLY
    # A signal on this topic ends the wait.
    topic: signals.Topic | None = None
    # Whether to omit expected errors, such as those of a database outage, from the log.
    is_quiet: bool = False

    def start(self, stop: threading.Event | None = None) -> None:
        """Run the task now, and then repeatedly until `stop` is set or the process exits."""
        name = _get_name(self.functions[0])
        threading.Thread(
            target=self._run_loop, args=[stop or threading.Event()], name=name, daemon=True
        ).start()

    def run_once(self) -> float:
        """Call each function, and return the seconds to wait before the next run."""
        delay_seconds = self.interval_seconds
        for function in self.functions:
            try:
                if isinstance(result := function(), float):
                    delay_seconds = min(delay_seconds, result)
            except (Bot0Error, OSError) as error:
                if not self.is_quiet:
                    logger.warning("%s: %s", _get_name(function), error)
            except Exception:
                logger.exception("%s failed", _get_name(function))
        return delay_seconds

    def _run_loop(self, stop: threading.Event) -> None:
        signalled = threading.Event()
        with signals.subscribe(self.topic, signalled.set) if self.topic else nullcontext():
            while not stop.is_set():
                signalled.wait(self.run_once())
                signalled.clear()


def _get_name(function: Callable[[], object]) -> str:
    """A `functools.partial` has no name."""
    return getattr(function, "__name__", None) or repr(function)
