"""Cross-process signals over LISTEN/NOTIFY. They only reduce latency: every subscriber also polls.

The query that makes work available sends the signal, so services do not have to.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, get_args

from bot0_dagster.common.once import once_per_process
from bot0_dagster.db import database
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR

Topic = Literal["events", "triggers", "notifications"]

_RECONNECT_SECONDS = 1

_callbacks: defaultdict[str, set[Callable[[], object]]] = defaultdict(set)


def send(topic: Topic) -> None:
    """Signal `topic` once, after the current transaction commits, or immediately if there is none.

    NOTIFY is not part of that transaction, because Postgres serializes the commits that contain one.
    """
    database.on_commit(_notify, topic)


@contextmanager
def subscribe(topic: Topic, callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` in the listener thread for each signal on `topic`."""
    start_listener()
    _callbacks[topic].add(callback)
    try:
        yield
    finally:
        _callbacks[topic].discard(callback)


@once_per_process
def start_listener() -> None:
    threading.Thread(target=_listen_forever, name="signals", daemon=True).start()


def _notify(topic: Topic) -> None:
    with suppress(Bot0Error), database.confine(OPERATOR):
        database.execute("SELECT pg_notify('bot0', %(topic)s)", topic=topic)


def _listen_forever() -> None:
    while True:
        with suppress(Bot0Error), database.translate_connection_errors(), database.connect() as connection:
            connection.execute("LISTEN bot0")
            # Signals that were sent while there was no connection are lost.
            for topic in get_args(Topic):
                _run_callbacks(topic)
            for signal in connection.notifies():
                _run_callbacks(signal.payload)
        time.sleep(_RECONNECT_SECONDS)


def _run_callbacks(topic: str) -> None:
    for callback in list(_callbacks[topic]):
        callback()
