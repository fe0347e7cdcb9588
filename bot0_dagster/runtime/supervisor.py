"""The supervisor of `bot0 up` and `bot0 daemon`: starts, restarts and stops their processes."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil
from filelock import FileLock, Timeout

from bot0_dagster.config import Settings, get_settings, supervisor_info
from bot0_dagster.config.loader import publish_settings
from bot0_dagster.db import daemons
from bot0_dagster.errors import Bot0Error
from bot0_dagster.orchestration import dagster_home
from bot0_dagster.runtime.cluster import Address, Cluster
from bot0_dagster.runtime.managed_process import ManagedProcess
from bot0_dagster.runtime.port_check import check_ports
from bot0_dagster.runtime.process_spawner import ProcessSpawner
from bot0_dagster.runtime.processes import list_process_specs
from bot0_dagster.runtime.settings_monitor import SettingsMonitor
from bot0_dagster.runtime.socket_directory import SocketDirectory
from bot0_dagster.services import relocation
from bot0_dagster.services.periodic_task import PeriodicTask
from bot0_dagster.services.workspace_check import check_workspace

_GRACE_SECONDS = 2.5
_MAX_STARTUP_CRASHES = 3
_LEADER_MESSAGE = "Dagster's daemon now runs here."
_STANDBY_MESSAGE = "Standing by: another `bot0 up` runs Dagster's daemon, or the database is unreachable."


class LogFunction(Protocol):
    def __call__(self, message: str, /, **fields: object) -> None: ...


@dataclass(frozen=True, kw_only=True)
class SupervisorOptions:
    # Overrides BOT0_ADDRESS.
    address: str | None
    # Whether this supervisor may run Dagster's daemon.
    may_lead: bool
    with_ui: bool
    # Whether each process's log is also passed to the supervisor's.
    relays_logs: bool


class Supervisor:
    _cluster: Cluster
    _spawner: ProcessSpawner
    _sockets: SocketDirectory

    def __init__(self, log: LogFunction, options: SupervisorOptions) -> None:
        self._log, self._options = log, options
        self._settings = get_settings()
        self._locations: Mapping[str, Path] = {}
        self._is_leader = options.may_lead
        self._processes: list[ManagedProcess] = []
        self._stopping = threading.Event()

    @contextmanager
    def open_home(self) -> Iterator[None]:
        """Lock the home and join the cluster. At the end of the block, stop every process."""
        settings = self._settings
        with _lock_home(settings):
            monitor = SettingsMonitor(settings)
            address = self._resolve_address()
            check_ports(settings, self._options.with_ui, address)
            self._install_signal_handlers()
            publish_settings(settings)
            self._publish_info(ready=False)
            # The spawner is first, so that its imports overlap with the start of the database.
            with (
                closing(self._create_spawner()) as self._spawner,
                closing(SocketDirectory(settings.ensure_directory("sockets"))) as self._sockets,
            ):
                daemons.mark_offline()
                check_workspace(settings.workspace)
                relocation.move_workspace(settings.workspace)
                self._cluster = Cluster(address, self._options.may_lead, self._sockets)
                self._cluster.join()
                self._processes = [
                    ManagedProcess(spec, self._spawner, settings.ensure_directory("logs"))
                    for spec in list_process_specs(settings, self._cluster, self._options.with_ui)
                ]
                self._start_task(monitor.check_for_edits)
                try:
                    yield
                finally:
                    self._stop_processes()

    def wait_until_ready(self) -> bool:
        """Start the processes, and return True once they are ready, or False if a signal comes first."""
        while self._check_processes(delay_seconds=0.1):
            self._check_crash_counts()
            with suppress(Bot0Error):
                if all(process.spec.is_ready() for process in self._processes) and self._is_daemon_working():
                    self._publish_info(ready=True)
                    return True
        return False

    def supervise_until_signal(self, report_activity: Callable[[], None]) -> None:
        self._start_task(report_activity)
        while self._check_processes(delay_seconds=0.5):
            pass

    def _resolve_address(self) -> Address | None:
        """Return None for a daemon that can have no peers: only an external database can be shared."""
        text = self._options.address or self._settings.address
        return Address.parse_or_allocate(text) if text or self._settings.database_url else None

    def _install_signal_handlers(self) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP stays ignored.
            if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, lambda *_: self._stopping.set())

    def _create_spawner(self) -> ProcessSpawner:
        # Dagster copies the .env of its working directory into its environment, so that is not the workspace.
        directory = dagster_home.write_instance_config()
        env = {"BOT0_HOME": str(self._settings.home), "DAGSTER_HOME": str(directory)}
        return ProcessSpawner(directory, env, self._settings.ensure_directory("logs") / "forks.log")

    def _start_task(self, function: Callable[[], None]) -> None:
        """Call `function` from another thread, since it may block on the database."""
        PeriodicTask([function], interval_seconds=0.5, is_quiet=True).start(self._stopping)

    def _check_crash_counts(self) -> None:
        if self._spawner.crash_count >= _MAX_STARTUP_CRASHES:
            raise _build_startup_error("Dagster cannot be imported.", self._spawner.log_path)
        for process in self._processes:
            if process.crash_count >= _MAX_STARTUP_CRASHES:
                raise _build_startup_error(f"The {process.spec.name} process cannot start.", process.log_path)

    def _is_daemon_working(self) -> bool:
        daemon = daemons.get_local_status()
        return daemon.online and (daemon.ticking or not self._is_leader)

    def _check_processes(self, delay_seconds: float) -> bool:
        """Restart each process that has died, and then wait. Return False once a signal has come."""
        self._sockets.restore_alias()
        self._apply_cluster_changes()
        for process in self._processes:
            name = process.spec.name
            for line in process.read_new_lines() if self._options.relays_logs else ():
                self._log(line, source=name)
            if process_exit := process.ensure_running():
                code = "" if process_exit.code is None else f" with code {process_exit.code}"
                self._log(f"Restarting the {name} process, which exited{code}. The log is {process.log_path}")
        return not self._stopping.wait(delay_seconds)

    def _apply_cluster_changes(self) -> None:
        if (is_leader := self._cluster.is_leader) != self._is_leader:
            self._is_leader = is_leader
            self._log(_LEADER_MESSAGE if is_leader else _STANDBY_MESSAGE)
        if (locations := self._cluster.locations) != self._locations:
            self._locations = locations
            for process in self._processes:
                if process.spec.reads_locations:
                    process.kill()
            dagster_home.write_locations(locations)

    def _publish_info(self, ready: bool) -> None:
        info = supervisor_info.SupervisorInfo(
            pid=os.getpid(),
            workspace=str(self._settings.workspace),
            ready=ready,
            gateway_url=self._settings.build_local_url(self._settings.port),
            output_files=[file.path for file in psutil.Process().open_files() if file.fd == 1],
        )
        supervisor_info.write_supervisor_info(self._settings.home, info)

    def _stop_processes(self) -> None:
        self._stopping.set()
        # The workers stop last, so that no run is sent to them while they release their claims.
        for process in sorted(self._processes, key=lambda process: process.spec.stops_gracefully):
            process.stop(_GRACE_SECONDS)
        # An unreachable database must not delay the exit.
        thread = threading.Thread(target=_try_mark_offline, daemon=True)
        thread.start()
        thread.join(0.5)
        (self._settings.home / supervisor_info.INFO_FILE).unlink(missing_ok=True)


def _try_mark_offline() -> None:
    with suppress(Bot0Error):
        daemons.mark_offline()


def _build_startup_error(summary: str, log_path: Path) -> Bot0Error:
    """Quote the log's last line, which for a traceback is the exception."""
    last_lines = log_path.read_text(errors="replace").strip().splitlines()[-1:] if log_path.exists() else []
    return Bot0Error(" ".join([summary, *last_lines, f"(The log is {log_path})"]))


@contextmanager
def _lock_home(settings: Settings) -> Iterator[None]:
    lock = FileLock(settings.ensure_directory() / supervisor_info.LOCK_FILE)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        other = supervisor_info.read_supervisor_info(settings.home)
        process = f" as process {other.pid}" if other else ""
        raise Bot0Error(
            f"bot0 is already up{process} on {settings.home}. Stop it, or set BOT0_HOME."
        ) from None
    try:
        yield
    finally:
        (settings.home / supervisor_info.SNAPSHOT_FILE).unlink(missing_ok=True)
        lock.release()
