"""Runs a program with a timeout and an output limit, and then kills all of its descendants."""

import asyncio
import os
import selectors
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import psutil

from bot0_dagster.common import limits
from bot0_dagster.common.text import redact_secrets, to_storable, truncate_start

Termination = Literal["exit", "timeout", "stdout limit", "stderr limit", "stopped"]
SpawnFunction = Callable[..., subprocess.Popen[bytes]]

# Inherited by every descendant, so that one that left the process group can still be found.
_TREE_ID_VARIABLE = "BOT0_PROCESS_TREE"


class ProcessGroup:
    """A process group that is killed when the block ends, or when this process dies, even by kill -9."""

    def __init__(self) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' INT TERM HUP; read _; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            process_group=0,
        )
        self.id = self._guard.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, signal.SIGKILL)
            self._guard.communicate()


@dataclass(frozen=True)
class ProcessResult:
    termination: Termination
    exit_code: int | None
    stdout: bytes
    stderr: bytes


def format_log_tail(output: bytes | str, secrets: Sequence[str]) -> str:
    """Return the end of `output`, with `secrets` redacted and only characters that Postgres can store."""
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    return to_storable(truncate_start(redact_secrets(text.strip(), secrets), limits.LOG_CHARS))


def run_process(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes = b"",
    stop: threading.Event | None = None,
    spawn: SpawnFunction = subprocess.Popen,
) -> ProcessResult:
    """Run `command` until it exits, exceeds a limit or `stop` is set. Raise OSError if it cannot start."""
    tree_id = uuid.uuid4().hex
    with ProcessGroup() as group, tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin)
        stdin_file.seek(0)
        with spawn(
            command,
            cwd=cwd,
            env={**env, _TREE_ID_VARIABLE: tree_id},
            stdin=stdin_file,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=group.id,
        ) as child:
            output = {"stdout": bytearray(), "stderr": bytearray()}
            termination: Termination = "stopped"
            try:
                termination = _collect_output(
                    child, output, time.monotonic() + timeout, stop or threading.Event()
                )
            finally:
                if termination != "exit":
                    _kill_tree(child.pid, tree_id)
    exit_code = child.returncode if termination == "exit" else None
    return ProcessResult(termination, exit_code, bytes(output["stdout"]), bytes(output["stderr"]))


async def run_process_async(command: Sequence[str], **options: Any) -> ProcessResult:
    """Call `run_process` from a coroutine. Cancellation kills the command."""
    return await call_in_cancellable_thread(lambda stop: run_process(command, stop=stop, **options))


async def call_in_cancellable_thread[T](function: Callable[[threading.Event], T]) -> T:
    """Call `function` in a thread. Cancellation sets its argument, and waits for it to return."""
    stop = threading.Event()
    # A dedicated thread, since long commands would exhaust the shared pool that renews their leases.
    thread = ThreadPoolExecutor(1)
    future = asyncio.wrap_future(thread.submit(function, stop))
    try:
        return await asyncio.shield(future)
    finally:
        stop.set()
        await asyncio.wait([future])
        thread.shutdown(wait=False)


def _collect_output(
    child: subprocess.Popen[bytes], output: dict[str, bytearray], deadline: float, stop: threading.Event
) -> Termination:
    with selectors.DefaultSelector() as selector:
        for name in output:
            selector.register(getattr(child, name), selectors.EVENT_READ, name)
        while not stop.is_set():
            if not selector.get_map():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.05)
            # A background child may keep the pipes open, so wait for the exit and not for EOF.
            exited = child.poll() is not None
            ready = selector.select(0 if exited or not selector.get_map() else 0.05)
            if exited and not ready:
                return "exit"
            for key, _ in ready:
                chunk = os.read(key.fd, 256 * limits.KB)
                output[key.data] += chunk
                if not chunk:
                    selector.unregister(key.fileobj)
                if len(output[key.data]) > limits.OUTPUT_BYTES:
                    return "stdout limit" if key.data == "stdout" else "stderr limit"
            if time.monotonic() > deadline:
                return "timeout"
    return "stopped"


def _kill_tree(pid: int, tree_id: str) -> None:
    tree = list(filter(partial(_has_tree_id, tree_id), psutil.process_iter()))
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        tree += [root, *root.children(recursive=True)]
    for process in tree:
        with suppress(psutil.Error):
            process.kill()


def _has_tree_id(tree_id: str, process: psutil.Process) -> bool:
    try:
        return process.environ().get(_TREE_ID_VARIABLE) == tree_id
    except psutil.Error, OSError:
        return False
