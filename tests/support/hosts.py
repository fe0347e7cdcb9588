"""Machines as network namespaces, on a bridge that has no route anywhere else. It needs root on Linux."""

import ctypes
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.postgres import Postgres

HUB = "10.77.0.1"
_CLONE_NEWNET = 0x40000000


@cache
def supports_namespaces():
    probe = ["unshare", "--net", "--mount", "true"]
    return (
        all(map(shutil.which, ("ip", "unshare")))
        and not subprocess.run(probe, capture_output=True).returncode
    )


def run_ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Host(Deployment):
    def __init__(self, root, name, number, database_url):
        super().__init__(root / name)
        self.name, self.host, self.namespace = name, f"10.77.0.{number}", f"bot0-test-{os.getpid()}-{name}"
        self.prefix = ["ip", "netns", "exec", self.namespace]
        self.env |= {"BOT0_DATABASE_URL": database_url, "BOT0_HOST": self.host}
        self.process = self.arguments = None

    def __enter__(self):
        run_ip(f"netns add {self.namespace}")
        run_ip(f"link add to-{self.name} type veth peer name eth0 netns {self.namespace}")
        run_ip(f"link set to-{self.name} master hub up")
        for words in (f"address add {self.host}/24 dev eth0", "link set eth0 up", "link set lo up"):
            run_ip(f"-n {self.namespace} {words}")
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait(30)
        run_ip(f"netns delete {self.namespace}")

    def ensure_running(self, *arguments):
        """Start bot0 unless it is running, by default as the last time."""
        self.arguments = arguments or self.arguments
        if not self.process or self.process.poll() is not None:
            self.process = self.start_logged(*self.arguments, "--address", self.host, "--alias", self.name)

    def disconnect(self):
        """Its packets vanish, and it is told nothing."""
        run_ip(f"link set to-{self.name} nomaster")

    def reconnect(self):
        run_ip(f"link set to-{self.name} master hub")


@contextmanager
def create_network(root, names):
    """Move this thread, and whatever it starts, to the hub. Yields the database and the hosts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with ExitStack() as stack:
        outside = stack.enter_context(Path("/proc/thread-self/ns/net").open())
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        stack.callback(libc.setns, outside.fileno(), _CLONE_NEWNET)
        run_ip("link add hub address 02:00:00:00:00:01 type bridge")
        for words in (f"address add {HUB}/24 dev hub", "link set hub up", "link set lo up"):
            run_ip(words)
        postgres = stack.enter_context(Postgres(root / "postgres", HUB, connections=200))
        hosts = [Host(root, name, number, postgres.url) for number, name in enumerate(names, 2)]
        yield postgres, [stack.enter_context(host) for host in hosts]
