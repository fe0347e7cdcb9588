"""This daemon's membership in the cluster: whether it is the leader, and which code servers it can reach."""

import re
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import UUID

from bot0_dagster.config import LOOPBACK
from bot0_dagster.db import daemons, signing
from bot0_dagster.db.leader_election import LeaderLock
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.daemon import Daemon
from bot0_dagster.models.hosts import is_loopback_host
from bot0_dagster.orchestration import naming
from bot0_dagster.runtime.socket_directory import SocketDirectory
from bot0_dagster.runtime.tunnel import Tunnel
from bot0_dagster.services.periodic_task import PeriodicTask
from bot0_dagster.system.ports import find_free_port

DEFAULT_PORT = 8702


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse_or_allocate(cls, text: str | None) -> Self:
        """Parse `HOST[:PORT]`. Without `text`, return a free port on loopback."""
        if not text:
            return cls(LOOPBACK, find_free_port())
        match = re.fullmatch(r"([A-Za-z0-9.-]+)(?::(\d{1,5}))?", text.strip())
        if not match or match[1] == "0.0.0.0" or not 0 < int(match[2] or DEFAULT_PORT) < 65536:
            raise Bot0Error(
                f"The address must be the one at which the other machines reach this one, such as "
                f"10.0.0.2 or 10.0.0.2:{DEFAULT_PORT}, not {text!r}."
            )
        return cls(match[1], int(match[2] or DEFAULT_PORT))

    def is_listening(self) -> bool:
        with suppress(OSError), socket.create_connection((self.host, self.port), timeout=1):
            return True
        return False


class Cluster:
    """Its queries run in other threads, so that the supervisor can act while the database is unreachable."""

    def __init__(self, address: Address | None, may_lead: bool, sockets: SocketDirectory) -> None:
        """Without an `address`, no other daemon can reach this one's code server."""
        self._address, self._may_lead, self._sockets = address, may_lead, sockets
        local_id = daemons.get_local_daemon().id
        self.socket_path = sockets.get_path(local_id)
        # The socket of each reachable code server, by the name of its Dagster code location.
        self.locations = {naming.get_location_name(local_id): self.socket_path}
        self._peer_addresses: dict[UUID, Address] = {}
        self._leader_lock = LeaderLock()
        self._tunnel = Tunnel(signing.derive_tunnel_key())

    @property
    def is_leader(self) -> bool:
        return self._leader_lock.is_held

    def join(self) -> None:
        """Publish this daemon's address. If it may lead, start contending and tracking the other daemons."""
        host, port = (self._address.host, self._address.port) if self._address else (None, None)
        if host and port:
            self._tunnel.expose_socket(self.socket_path, host, port)
        daemons.update_local_daemon(host=host, port=port, machine=_get_network_key())
        if self._may_lead:
            for function in (self._leader_lock.acquire_or_renew, self._refresh_locations):
                function()
                PeriodicTask([function], interval_seconds=2, is_quiet=True).start()

    def _refresh_locations(self) -> None:
        """Omit each unreachable code server, since Dagster would delay the others while it waits for it."""
        locations, peer_addresses = {}, {}
        for daemon in daemons.list_daemons():
            if address := self._connect_peer(daemon):
                peer_addresses[daemon.id] = address
            if address or daemon.local:
                locations[naming.get_location_name(daemon.id)] = self._sockets.get_path(daemon.id)
        self.locations, self._peer_addresses = locations, peer_addresses

    def _connect_peer(self, daemon: Daemon) -> Address | None:
        """Forward a local socket to `daemon` and return its address, or None if it is no reachable peer."""
        if daemon.local or daemon.gone or not (daemon.host and daemon.port):
            return None
        if is_loopback_host(daemon.host) and daemon.machine != _get_network_key():
            return None
        address = Address(daemon.host, daemon.port)
        if self._peer_addresses.get(daemon.id) != address:
            if not self._tunnel.is_reachable(address.host, address.port):
                return None
            self._tunnel.forward_socket(self._sockets.get_path(daemon.id), address.host, address.port)
        return address


def _get_network_key() -> str:
    """Return a value that two daemons share if and only if they share a loopback interface."""
    namespace = Path("/proc/self/ns/net").readlink() if sys.platform == "linux" else ""
    return f"{socket.gethostname()} {namespace}"
