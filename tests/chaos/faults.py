"""Fault injection. A fault returns False if it finds no target, and a lasting one schedules its revert."""

import time
from contextlib import suppress
from functools import partial

import psutil

from bot0_dagster.common.limits import EVENT_LEASE_SECONDS
from tests.chaos import invariants
from tests.support.deployment import find_managed_processes

PROCESS_NAMES = {
    "code server": "daemon",
    "maintenance": "maintenance",
    "workers": "workers",
    "gateway": "gateway",
    "Dagster's daemon": "dagster-daemon",
    "Dagster's webserver": "dagster-webserver",
}


class Faults:
    def __init__(self, postgres, hosts, rng, expire_leases_early):
        self._postgres, self._hosts, self._rng, self._expire_leases_early = (
            postgres,
            hosts,
            rng,
            expire_leases_early,
        )
        self._reverts, self._down, self._disconnected = [], set(), set()
        self.frozen = set()
        self.kinds = {
            f"kill {name}": partial(self.kill_process, process_name)
            for name, process_name in PROCESS_NAMES.items()
        } | {
            "kill a busy worker": self.kill_worker,
            "kill a host's supervisor": self.kill_supervisor,
            "kill Postgres": self.restart_postgres,
            "freeze a busy worker": self.freeze_worker,
            "cut a host off": self.disconnect_host,
        }

    def revert_expired(self, include_pending=False):
        """Revert the faults that are due, and start any bot0 that has exited, as a service manager would."""
        for entry in [entry for entry in self._reverts if include_pending or entry[0] <= time.monotonic()]:
            self._reverts.remove(entry)
            with suppress(psutil.NoSuchProcess):
                entry[1]()
        for host in self._hosts:
            if host not in self._down:
                host.ensure_running()

    @property
    def active_count(self):
        return len(self._reverts)

    def kill_process(self, process_name):
        found = [
            process
            for host in self._hosts
            if host.process.poll() is None
            for process in find_managed_processes(host.process, process_name)
        ]
        return bool(found) and not self._rng.choice(found).kill()

    def kill_worker(self):
        return (worker := self._choose_busy_worker()) and not worker.kill()

    def kill_supervisor(self):
        return self._apply_temporarily(self._down, lambda host: host.process.kill(), lambda _: None)

    def disconnect_host(self):
        return self._apply_temporarily(
            self._disconnected, lambda host: host.disconnect(), lambda host: host.reconnect()
        )

    def restart_postgres(self):
        self._postgres.restart()
        return True

    def freeze_worker(self):
        """Suspend a busy worker until its leases have expired."""
        if not (worker := self._choose_busy_worker()):
            return False
        worker.suspend()
        self.frozen |= invariants.list_leased_items(self._hosts[0], worker.pid)
        self._schedule_revert(20 if self._expire_leases_early else EVENT_LEASE_SECONDS + 15, worker.resume)
        if self._expire_leases_early:
            expire = "UPDATE ctx0_trigger_events SET lease_expires_at = now() WHERE starts_with(holder, %s)"
            self._hosts[0].run_sql(expire, f"{worker.pid} ")
        return True

    def _choose_busy_worker(self):
        """Choose only among the descendants of the bot0 processes that this test started."""
        rows = self._hosts[0].run_sql("SELECT holder FROM ctx0_trigger_events WHERE status = 'running'")
        holders = {int(row["holder"].split()[0]) for row in rows}
        running = [psutil.Process(host.process.pid) for host in self._hosts if host.process.poll() is None]
        ours = [child for process in running for child in process.children(recursive=True)]
        busy = [one for one in ours if one.pid in holders and one.status() != psutil.STATUS_STOPPED]
        return busy and self._rng.choice(busy)

    def _apply_temporarily(self, affected, begin, end):
        """Apply `begin` to a random host, for a random time that may or may not cause a failover."""
        if not (free := [host for host in self._hosts if host not in self._down | self._disconnected]):
            return False
        affected.add(host := self._rng.choice(free))
        begin(host)
        self._schedule_revert(self._rng.choice([2, 10, 25, 50]), lambda: (end(host), affected.remove(host)))
        return True

    def _schedule_revert(self, seconds, undo):
        self._reverts.append((time.monotonic() + seconds, undo))
