"""Threads for tool calls. A blocked one can be abandoned: it holds no pool slot and delays no exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def run_in_thread[*Ts, T](function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Call `function` on a new daemon thread."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def resolve_future() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, name="tool call", daemon=True).start()
    return await asyncio.wrap_future(future)
