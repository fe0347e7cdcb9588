"""One supervised process: its start, its restart with backoff, its log and its stop."""

import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import psutil

from bot0_dagster.common import limits
from bot0_dagster.runtime.process_spawner import ProcessSpawner, SpawnRequest
from bot0_dagster.system.process_identity import is_alive
from bot0_dagster.system.subprocesses import ProcessGroup
from bot0_dagster.system.waiting import wait_until

_MAX_LOG_BYTES = 20 * limits.MB
# An exit after this much uptime resets the backoff.
_STABLE_UPTIME_SECONDS = 30
_MAX_BACKOFF_SECONDS = 30


@dataclass(frozen=True)
class ProcessSpec:
    # Users see it in the process title and in the log's file name.
    name: str
    # As `module:function`.
    entry_point: str
    arguments: Sequence[str] = ()
    _: KW_ONLY
    is_ready: Callable[[], bool] = lambda: True
    should_run: Callable[[], bool] = lambda: True
    # Only the first start waits until these are ready. Afterwards the process reconnects by itself.
    dependencies: Sequence[ProcessSpec] = ()
    # Whether it gets SIGTERM and time to release its claims. The others hold nothing that SIGKILL loses.
    stops_gracefully: bool = False
    # Whether it reads Dagster's workspace.yaml at its start, so that a change needs a restart.
    reads_locations: bool = False


@dataclass(frozen=True)
class ProcessExit:
    # None if it is unknown.
    code: int | None


class ManagedProcess:
    """Runs in its own process group, which dies with the supervisor."""

    def __init__(self, spec: ProcessSpec, spawner: ProcessSpawner, log_directory: Path) -> None:
        self.spec, self._spawner = spec, spawner
        self.log_path = log_directory / f"{spec.name}.log"
        self._log_offset = self.log_path.stat().st_size if self.log_path.exists() else 0
        # The consecutive exits that came before the uptime was stable.
        self.crash_count = 0
        self._running: tuple[ProcessGroup, psutil.Process] | None = None
        self._started_at = self._restart_at = 0.0

    def ensure_running(self) -> ProcessExit | None:
        """Start or kill the process as its spec requires. Return its exit if it has just died."""
        if not self.spec.should_run():
            self.kill()
        elif not self._running:
            self._start_if_due()
        elif is_alive(self._running[1]):
            self._rotate_log()
        else:
            now = time.monotonic()
            self.crash_count = self.crash_count + 1 if now - self._started_at < _STABLE_UPTIME_SECONDS else 0
            self._restart_at = now + min(2**self.crash_count / 4, _MAX_BACKOFF_SECONDS)
            return ProcessExit(self.kill())
        return None

    def read_new_lines(self) -> list[str]:
        """Return the complete lines that the process has logged since the last call."""
        with suppress(OSError), self.log_path.open("rb") as log:
            log.seek(self._log_offset)
            content = log.read()
            self._log_offset += (end := content.rfind(b"\n") + 1)
            return content[:end].decode(errors="replace").splitlines()
        return []

    def stop(self, grace_seconds: float) -> None:
        if self._running and self.spec.stops_gracefully:
            group, process = self._running
            with suppress(ProcessLookupError):
                os.killpg(group.id, signal.SIGTERM)
            wait_until(lambda: not is_alive(process), grace_seconds, interval=0.01)
        self.kill()

    def kill(self) -> int | None:
        """Kill the process group, and return the process's exit code if it is known."""
        if not self._running:
            return None
        (group, process), self._running = self._running, None
        group.kill()
        with suppress(psutil.NoSuchProcess):
            process.kill()
        return self._spawner.wait_for_exit(process.pid)

    def _start_if_due(self) -> None:
        spec = self.spec
        if time.monotonic() < self._restart_at or not self._spawner.ensure_ready():
            return
        if not self._started_at and not all(dependency.is_ready() for dependency in spec.dependencies):
            return
        group = ProcessGroup()
        # Someone may have deleted the directory since the last start.
        self.log_path.parent.mkdir(mode=0o700, exist_ok=True)
        request = SpawnRequest(
            name=spec.name,
            entry_point=spec.entry_point,
            arguments=spec.arguments,
            log_path=self.log_path,
            group_id=group.id,
        )
        if process := self._spawner.spawn(request):
            self._running, self._started_at = (group, process), time.monotonic()
        else:
            group.kill()

    def _rotate_log(self) -> None:
        with suppress(OSError):
            if self.log_path.stat().st_size > _MAX_LOG_BYTES:
                shutil.copyfile(self.log_path, self.log_path.with_suffix(".log.1"))
                os.truncate(self.log_path, 0)
                self._log_offset = 0
