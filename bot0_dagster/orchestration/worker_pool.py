"""The warm workers: processes forked after the imports and a warm-up run. Each executes one run at a time."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait

import dagster as dg

from bot0_dagster.db import signals
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import attempt_runner
from bot0_dagster.orchestration import jobs, run_pipe
from bot0_dagster.orchestration.compat.runs import RunExecutor
from bot0_dagster.system import fork_server

MIN_IDLE_WORKERS = 1
# Further runs wait in the pipe. Their events do not, since any running run claims them.
MAX_WORKERS = 8
_MAX_RUNS_PER_WORKER = 1000
_IDLE_TIMEOUT_SECONDS = 60
# Limits the rate of forks while each new worker dies at once.
_CRASH_DELAY_SECONDS = 0.2


@dataclass
class _Worker:
    # Carries a run id, or None for exit, to the worker. The worker replies when the run has ended.
    connection: Connection
    run_count: int = 0
    is_busy: bool = False
    idle_since: float = field(default_factory=time.monotonic)

    def send_message(self, run_id: str | None) -> None:
        with suppress(OSError):
            self.connection.send(run_id)

    def receive_reply(self) -> bool:
        """Mark the worker as idle. Return False if its connection is readable because it has died."""
        self.is_busy, self.run_count, self.idle_since = False, self.run_count + 1, time.monotonic()
        try:
            return bool(self.connection.recv())
        except EOFError, OSError:
            time.sleep(_CRASH_DELAY_SECONDS)
            return False


def serve_runs() -> None:
    """Dispatch runs to workers until SIGTERM. This process has no threads or connections, so it can fork."""
    executor = _prepare_executor()
    pipe_fd = run_pipe.create_pipe()
    workers: list[_Worker] = []
    fork_server.install_child_reaper()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            while len(_list_idle_workers(workers)) < MIN_IDLE_WORKERS and len(workers) < MAX_WORKERS:
                workers.append(_fork_worker(executor, pipe_fd))
            _handle_next_message(workers, pipe_fd)
    os.close(pipe_fd)
    for worker in workers:
        worker.send_message(None)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _list_idle_workers(workers: Sequence[_Worker]) -> list[_Worker]:
    return [worker for worker in workers if not worker.is_busy]


def _handle_next_message(workers: list[_Worker], pipe_fd: int) -> None:
    """Dispatch one run, or process the workers' replies and remove those that are dead, old or surplus."""
    idle_workers = _list_idle_workers(workers)
    connections = [worker.connection for worker in workers]
    readable = wait([*connections, *([pipe_fd] if idle_workers else [])], _IDLE_TIMEOUT_SECONDS)
    if readable == [pipe_fd]:
        # The oldest worker has the warmest caches.
        idle_workers[0].is_busy = True
        idle_workers[0].send_message(run_pipe.receive_run_id(pipe_fd))
        return
    for worker in list(workers):
        if worker.connection in readable:
            should_exit = not worker.receive_reply() or worker.run_count >= _MAX_RUNS_PER_WORKER
        else:
            has_timed_out = time.monotonic() - worker.idle_since > _IDLE_TIMEOUT_SECONDS
            should_exit = has_timed_out and worker in idle_workers[MIN_IDLE_WORKERS:]
        if should_exit:
            worker.send_message(None)
            worker.connection.close()
            workers.remove(worker)


def _fork_worker(executor: RunExecutor, pipe_fd: int) -> _Worker:
    pool_end, worker_end = Pipe()
    with worker_end:
        fork_server.fork_process(partial(_execute_runs, executor, worker_end, pipe_fd))
    return _Worker(pool_end)


def _execute_runs(executor: RunExecutor, connection: Connection, pipe_fd: int) -> None:
    os.close(pipe_fd)
    with suppress(KeyboardInterrupt), dg.DagsterInstance.get() as instance:
        signals.start_listener()
        while run_id := connection.recv():
            executor.execute_run(instance, run_id)
            connection.send(True)


@dg.op
def _do_nothing() -> None:
    pass


@dg.job
def _warm_up_job() -> None:
    _do_nothing()


def _prepare_executor() -> RunExecutor:
    """Do everything that is slow only the first time, so that no worker repeats it."""
    executor = RunExecutor()
    _warm_up_job.execute_in_process(run_config=jobs.QUIET_LOGGER_CONFIG)
    with suppress(Bot0Error):
        attempt_runner.preload_model()
    fork_server.freeze_heap()
    return executor
