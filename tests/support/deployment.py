"""A workspace and a home, used from outside, as a user would."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import psutil
import psycopg
import requests
from psycopg.rows import dict_row

from bot0_dagster.system import process_identity
from bot0_dagster.system.ports import find_free_port
from tests.support.waiting import wait_until

# A shell starts a background job with Ctrl-C ignored, and `dagster dev` would inherit that and never stop.
signal.signal(signal.SIGINT, signal.default_int_handler)

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
MCP_SERVER = [sys.executable, str(CHECKOUT / "tests" / "support" / "mcp_server.py")]
# Half a year away, so that only a test makes it due.
NEVER = f"0 0 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"

# Fires once for each line of source/TRIGGER_FILE past its checkpoint.
COUNTER = """\
import json, os, sys
seen = json.load(open(sys.argv[2])).get("seen", 0)
lines = open("source/" + os.environ.get("TRIGGER_FILE", "items")).read().split("\\n")[:-1]
events = [{"type": "item", "payload": {"item": line}} for line in lines[seen:]]
print(json.dumps({"fired": bool(events), "events": events, "newState": {"seen": len(lines)}}))
"""
# Reads its state and source, and then waits for source/go.
GATED = f"""{COUNTER}import time
open("source/started", "a").write("x")
while not os.path.exists("source/go"): time.sleep(0.01)"""
HANGING = "echo $$ > source/new; mv source/new source/pid; exec sleep 300"


def is_bot0_variable(variable):
    return variable.startswith(
        ("BOT0_", "COMPOSIO_", "DAGSTER_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "OLLAMA_")
    )


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(pid):
    try:
        return process_identity.is_alive(psutil.Process(int(pid)))
    except psutil.NoSuchProcess:
        return False


def find_managed_processes(process, name):
    """Return the processes called `name` under the supervisor `process`, without their forks."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for part in (part for child in psutil.Process(process.pid).children() for part in child.children()):
            with suppress(psutil.Error):
                found += [part] if " ".join(part.cmdline()).strip() == f"bot0: {name}" else []
    return found


class Deployment:
    # The address of its gateway, and what starts a command on its machine.
    host, prefix = "127.0.0.1", ()

    def __init__(self, root):
        self.home, self.workspace, self.log = root / "home", root / "workspace", root / "up.log"
        self.source = self.workspace / "source"
        self.source.mkdir(parents=True)
        self.port, self.ui_port = find_free_port(), find_free_port()
        self.env = {name: value for name, value in os.environ.items() if not is_bot0_variable(name)}
        # Without cached bytecode, every command would compile the package again.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env |= {
            "BOT0_HOME": str(self.home),
            "BOT0_PORT": str(self.port),
            "BOT0_UI_PORT": str(self.ui_port),
        }

    def write_file(self, name, text):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def write_agent(self, name, keys="", body="Do the task."):
        return self.write_file(f"agents/{name}.md", f"---\n{textwrap.dedent(keys).strip()}\n---\n{body}\n")

    def write_env(self, **variables):
        self.write_file(".env.new", "".join(f"{name}={value}\n" for name, value in variables.items()))
        (self.workspace / ".env.new").replace(self.workspace / ".env")

    def add_items(self, *items, file="items"):
        with (self.source / file).open("a") as source:
            source.write("".join(f"{item}\n" for item in items))

    def create_commit(self, message):
        """Add a commit to a git repository in the workspace."""
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["commit", "--allow-empty", "-m", message]):
            subprocess.run(["git", *settings, *command, "-q"], cwd=self.workspace, check=True)

    def start_command(self, *arguments, **options):
        defaults = {"cwd": self.workspace, "env": self.env, "text": True, "stdin": subprocess.DEVNULL}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.prefix, BIN / "bot0", *map(str, arguments)], **defaults | pipes | options
        )

    def run_command(self, *arguments):
        process = self.start_command(*arguments)
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == 0, stderr
        return stdout

    def run_json(self, *arguments):
        return json.loads(self.run_command(*arguments, "--json"))

    def get_error(self, *arguments):
        """Run a command that must fail, and return its one line of stderr."""
        process = self.start_command(*arguments)
        _, stderr = process.communicate(timeout=120)
        assert process.returncode != 0
        [line] = stderr.splitlines()
        return line

    def deploy_script(self, name, *options, script=COUNTER):
        self.add_items(file=name)
        source = ["--script", self.write_file(f"{name}.py", script), "--input", f"file={name}"]
        return self.run_json("deploy", name, *source, "--cron", NEVER, "--yes", *options)

    @property
    def database_url(self):
        if external := self.env.get("BOT0_DATABASE_URL"):
            return external
        port = (self.home / "postgres" / "postmaster.pid").read_text().splitlines()[3]
        return f"postgresql://bot0:{(self.home / 'postgres-password').read_text()}@127.0.0.1:{port}/postgres"

    @property
    def postgres_pid(self):
        return int((self.home / "postgres" / "postmaster.pid").read_text().split()[0])

    def open_connection(self):
        return psycopg.connect(self.database_url, autocommit=True, row_factory=dict_row)

    def run_sql(self, query, *parameters):
        with self.open_connection() as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def get_trigger(self, name):
        return self.run_sql("SELECT * FROM ctx0_triggers WHERE name = %s", name)[0]

    def list_events(self, name):
        return self.run_sql(
            """SELECT e.*, s.run_id FROM ctx0_trigger_events e JOIN ctx0_triggers t ON t.id = e.trigger_id
               LEFT JOIN ctx0_sessions s ON s.id = e.session_id WHERE t.name = %s ORDER BY seq""",
            name,
        )

    def list_statuses(self, name):
        return [event["status"] for event in self.list_events(name)]

    def make_due(self, name, seconds_from_now=0):
        return self.run_sql(
            """UPDATE ctx0_schedules SET next_run_at = now() + make_interval(secs => %s)
               WHERE id = (SELECT schedule_id FROM ctx0_triggers WHERE name = %s) RETURNING next_run_at""",
            seconds_from_now,
            name,
        )[0]["next_run_at"]

    def skip_backoff(self):
        self.run_sql("UPDATE ctx0_trigger_events SET available_at = now()")

    def is_healthy(self):
        with suppress(requests.RequestException):
            return requests.get(f"http://{self.host}:{self.port}/healthz", timeout=15).ok
        return False

    def start_logged(self, *arguments):
        with self.log.open("a") as log:
            return self.start_command(*arguments, stdout=log, stderr=log)

    @contextmanager
    def run_up(self, *options, command="up"):
        process = self.start_logged(command, *options)
        try:
            wait_until(lambda: process.poll() is not None or self.is_healthy(), 120, interval=0.2)
            assert process.poll() is None, self.log.read_text()
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(30)

    @contextmanager
    def run_gateway(self):
        with self.start_command("gateway", stdout=subprocess.DEVNULL, stderr=None) as process:
            url = f"http://127.0.0.1:{self.port}"
            try:
                wait_until(lambda: is_listening(self.port))
                requests.get(f"{url}/healthz", timeout=60)
                yield url
            finally:
                process.send_signal(signal.SIGINT)

    @property
    def ui_url(self):
        return f"http://127.0.0.1:{self.ui_port}"

    @cached_property
    def operator_token(self):
        return self.run_json("tokens", "create")["token"]

    def query_graphql(self, query, **variables):
        body = {"query": query, "variables": variables}
        headers = {"Authorization": f"Bearer {self.operator_token}"}
        return requests.post(f"{self.ui_url}/graphql", json=body, headers=headers, timeout=60).json()
