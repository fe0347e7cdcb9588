"""Plain Dagster on Postgres. It has no webhooks, so an event is a row."""

import json
from pathlib import Path

import psycopg

from benchmarks.peers.base import Peer
from tests.support.deployment import BIN, Deployment
from tests.support.postgres import Postgres


class StockDagster(Peer):
    name, burst_size = "stock Dagster", 20

    def __init__(self, directory, model):
        super().__init__(directory, model)
        postgres = self.cleanup.enter_context(Postgres(directory / "postgres"))
        self.database = postgres.process.pid
        self.connection = self.cleanup.enter_context(psycopg.connect(postgres.url, autocommit=True))
        self.connection.execute("CREATE TABLE events (id SERIAL PRIMARY KEY, payload TEXT, answer TEXT)")
        storage = {"postgres": {"postgres_url": postgres.url.replace("postgresql:", "postgresql+psycopg2:")}}
        (directory / "dagster.yaml").write_text(
            json.dumps({"storage": storage, "telemetry": {"enabled": False}})
        )
        self.env = Deployment(directory).env | {
            "DAGSTER_HOME": str(directory),
            "STOCK_DATABASE_URL": postgres.url,
        }
        self.env |= {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "unused"}

    def start_processes(self):
        (self.directory / "log").write_text("")
        definitions = Path(__file__).with_name("stock_definitions.py")
        self.start_process(BIN / "dagster", "dev", "-f", definitions, "-p", self.port, env=self.env)

    def is_ready(self):
        log = (self.directory / "log").read_text()
        return "Serving dagster-webserver" in log and "Checking for new runs for sensor" in log

    def send_events(self, numbers):
        payloads = [self.build_body(number).decode() for number in numbers]
        self.connection.execute("INSERT INTO events (payload) SELECT unnest(%s::text[])", [payloads])
