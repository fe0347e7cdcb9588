"""Runs scheduled polls in background threads, so that no caller has to wait for one."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from uuid import UUID

from bot0_dagster.common.semaphore import RevocableSemaphore
from bot0_dagster.db import served_triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.engine import admission, poller

# Limits the polls that compete for the CPU. One that has run for a second is assumed to wait for I/O.
_startup_permits = RevocableSemaphore(32, min_hold_seconds=1)
_in_flight: dict[UUID, Future[poller.CommittedPoll]] = {}

_logger = logging.getLogger(__name__)


def start_poll(
    trigger_id: UUID, delay_seconds: float = 0, has_tick: Callable[[], bool] = lambda: False
) -> Future[poller.CommittedPoll]:
    """Poll after `delay_seconds`. The future fails if this process has already started such a poll."""
    result: Future[poller.CommittedPoll] = Future()

    def run_poll() -> None:
        try:
            try:
                time.sleep(delay_seconds)
                with _startup_permits.acquire():
                    committed = poller.poll_trigger(trigger_id, scheduled=True, has_tick=has_tick)
            finally:
                del _in_flight[trigger_id]
        except Exception as error:
            if not isinstance(error, poller.NotPolledError):
                is_unexpected = not isinstance(error, Bot0Error)
                _logger.warning("Cannot poll trigger %s: %s", trigger_id, error, exc_info=is_unexpected)
            result.set_exception(error)
        else:
            result.set_result(committed)

    if _in_flight.setdefault(trigger_id, result) is result:
        threading.Thread(target=run_poll, name=f"poll {trigger_id}", daemon=True).start()
    else:
        result.set_exception(poller.PollInProgressError("An earlier tick has started this poll."))
    return result


def start_probes() -> list[Future[poller.CommittedPoll]]:
    """Poll the due auto-paused triggers that have `auto_resume`, whose sensors are stopped."""
    due_ids = set(served_triggers.list_due_probe_ids())
    return [start_poll(trigger_id) for trigger_id in due_ids and due_ids & admission.list_admitted_ids()]
