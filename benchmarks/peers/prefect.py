"""Prefect at its defaults: an event starts a served flow, which makes one request to the model."""

import json
import os
import uuid
from datetime import UTC, datetime

from benchmarks.peers.base import Peer, install_from_pypi, is_responding
from tests.support.waiting import wait_until

PACKAGE = "prefect==3.10.0"
FLOW = """
import os, httpx
from prefect import flow
from prefect.events import DeploymentEventTrigger

@flow
def respond(payload: str):
    body = {"model": "stub", "messages": [{"role": "user", "content": payload}]}
    httpx.post(os.environ["MODEL_URL"], json=body, timeout=60)

if __name__ == "__main__":
    trigger = DeploymentEventTrigger(expect={"race"}, parameters={"payload": "{{ event.payload.text }}"})
    respond.serve("race", triggers=[trigger])
"""


class Prefect(Peer):
    name, burst_size = "Prefect", 20

    def __init__(self, directory, model):
        super().__init__(directory, model)
        self.bin, self.api = install_from_pypi(PACKAGE) / "bin", f"http://127.0.0.1:{self.port}/api"
        (directory / "race.py").write_text(FLOW)
        self.env = os.environ | {
            "PREFECT_HOME": str(directory),
            "PREFECT_API_URL": self.api,
            "DO_NOT_TRACK": "1",
        }
        self.env |= {
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "MODEL_URL": f"{model.url}/v1/chat/completions",
        }

    def start_processes(self):
        (self.directory / "log").write_text("")
        self.start_process(self.bin / "prefect", "server", "start", "--port", self.port, env=self.env)
        wait_until(lambda: is_responding(f"{self.api}/health"), 180, interval=0.1)
        self.start_process(self.bin / "python", "-u", "race.py", env=self.env)

    def is_ready(self):
        return "is being served" in (self.directory / "log").read_text()

    def build_delivery(self, number):
        event = {"id": str(uuid.uuid4()), "event": "race", "occurred": datetime.now(UTC).isoformat()}
        event |= {
            "resource": {"prefect.resource.id": "race"},
            "payload": {"text": self.build_body(number).decode()},
        }
        return "/api/events", {}, json.dumps([event]).encode()
