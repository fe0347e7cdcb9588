"""What the systems share. Peers are installed once, in the user's cache directory."""

import json
import subprocess
from contextlib import ExitStack, suppress

import psutil
import requests
from platformdirs import user_cache_path

from tests.support.deployment import BIN, find_free_port, is_alive
from tests.support.waiting import wait_until

BODY = {"action": "opened", "issue": {"title": "The login times out", "body": "It takes a minute. " * 40}}


def install_package(package, *commands):
    """Run `commands` once in the cache directory of `package`, and return that directory."""
    directory = user_cache_path("bot0-benchmarks") / package
    if not (directory / "installed").exists():
        directory.mkdir(parents=True, exist_ok=True)
        for command in commands:
            done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
            assert done.returncode == 0, f"{package} did not install:\n{done.stderr[-3000:]}"
        (directory / "installed").touch()
    return directory


def install_from_pypi(package):
    install = [BIN / "uv", "pip", "install", "--compile-bytecode", "-p", "venv", package]
    return (
        install_package(package, [BIN / "uv", "venv", "--clear", "-p", BIN / "python", "venv"], install)
        / "venv"
    )


def is_responding(url):
    with suppress(requests.RequestException):
        return requests.get(url, timeout=10).ok
    return False


class Peer:
    """A subclass implements `start_processes`, `is_ready`, and `build_delivery` or `send_events`."""

    burst_size = 2000

    def __init__(self, directory, model):
        self.directory, self.model, self.port = directory, model, find_free_port()
        self.cleanup, self.launched, self.database = ExitStack(), [], None
        directory.mkdir()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_processes()
        self.cleanup.close()

    def start_process(self, *command, env):
        with (self.directory / "log").open("a") as log:
            options = {
                "cwd": self.directory,
                "env": env,
                "stdin": subprocess.DEVNULL,
                "start_new_session": True,
            }
            self.launched.append(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options))

    def list_processes(self):
        """Return its processes, including its database."""
        return list_process_tree(
            [process.pid for process in self.launched] + [self.database] * bool(self.database)
        )

    def kill_processes(self):
        """Kill every process except its database."""
        retained = list_process_tree([self.database]) if self.database else []
        targets = [process for process in self.list_processes() if process not in retained]
        for process in targets:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        while self.launched:
            self.launched.pop().wait()
        wait_until(lambda: not any(is_alive(process.pid) for process in targets))

    def build_body(self, number):
        return json.dumps({"item": f"item-{number}"} | BODY).encode()


def list_process_tree(pids):
    roots = map(psutil.Process, pids)
    return list({member for root in roots for member in (root, *root.children(recursive=True))})
