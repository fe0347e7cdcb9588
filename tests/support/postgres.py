"""A Postgres server that bot0 does not manage."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import psycopg

from bot0_dagster.db.embedded_server import _build_command
from tests.support.deployment import find_free_port, is_alive
from tests.support.waiting import wait_until


class Postgres:
    def __init__(self, directory, host="127.0.0.1", connections=100):
        self.connections = str(connections)
        self.directory, self.host, self.port = directory, host, find_free_port()
        self.url = f"postgresql://bot0@{host}:{self.port}/postgres"
        self.log = directory.with_suffix(".log")
        directory.mkdir(mode=0o700)
        if os.geteuid() == 0:
            shutil.chown(directory, "nobody")
        options = ["-U", "bot0", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([*_build_command("initdb"), *options, directory], check=True, capture_output=True)
        (directory / "pg_hba.conf").write_text("host all all samenet trust\n")

    def __enter__(self):
        options = [
            "-h",
            self.host,
            "-p",
            str(self.port),
            "-k",
            "",
            "-N",
            self.connections,
            "--io_method=sync",
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*_build_command("postgres"), "-D", self.directory, *options], stderr=log
            )
        wait_until(self._is_accepting, 120, interval=0.1)
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.send_signal(signal.SIGSTOP)
        backends = psutil.Process(self.process.pid).children()
        for process in (*backends, self.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_until(lambda: not any(is_alive(backend.pid) for backend in backends))
        (self.directory / "postmaster.pid").unlink()

    def restart(self):
        self.kill()
        self.__enter__()

    def _is_accepting(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
