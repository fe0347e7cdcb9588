"""bot0 at its defaults: a webhook signed as GitHub's, and an agent with its tools and budgets."""

import signal

from benchmarks.peers.base import Peer
from tests.support import senders
from tests.support.deployment import BIN, Deployment


class Bot0(Peer):
    name, options = "bot0", ()

    def __init__(self, directory, model):
        super().__init__(directory, model)
        self.deployment = Deployment(directory)
        self.port = self.deployment.port
        self.deployment.write_env(**model.settings, BOT0_DAILY_TOKENS=10**9)
        response = ["--prompt", "Look: {{event_payload}}", "--concurrency", 50, "--token-budget", 10**9]
        self.hook = self.deployment.run_json("webhook", "race", "--scheme", "github", *response, "--yes")

    def __exit__(self, *_):
        for process in self.launched:
            process.send_signal(signal.SIGINT)
            process.wait()

    def start_processes(self):
        self.directory = self.deployment.workspace
        self.start_process(BIN / "bot0", "up", *self.options, env=self.deployment.env)

    def is_ready(self):
        if ready := self.deployment.is_healthy():
            self.database = self.deployment.postgres_pid
        return ready

    def build_delivery(self, number):
        body = self.build_body(number)
        return f"/hooks/{self.hook['id']}", senders.github(self.hook["secret"], body, str(number)), body


class Bot0WithNoUi(Bot0):
    name, options = "bot0 --no-ui", ("--no-ui",)
