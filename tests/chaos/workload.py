"""A steady flow of numbered polled items, webhooks and files, each to a trigger of its own on each host."""

import random
import threading
from contextlib import suppress

import psycopg
import requests

from tests.support.deployment import NEVER
from tests.support.servers import Model, Server

# It returns no event ids, so only the atomic commit prevents duplicates.
SCRIPT = """\
import json, os, sys, urllib.request
seen = json.load(open(sys.argv[2])).get("seen", 0)
total = json.load(urllib.request.urlopen(os.environ["TRIGGER_URL"], timeout=5))["total"]
events = [{"type": "item", "payload": {"n": n}} for n in range(seen, total)]
print(json.dumps({"fired": bool(events), "events": events, "newState": {"seen": total}}))
"""
RESPONSE = {"concurrency": 4, "max_attempts": 100, "token_budget": 10**10}


class Workload:
    def __init__(self, hosts, address, seconds_apart=1.0, **settings):
        self.hosts, self._seconds = hosts, seconds_apart
        self.model, self.source = Model(host=address), Server(host=address)
        self.model.delay, self.source.body = 0.5, {"total": 0}
        self.files, self.acknowledged = 0, {}
        self._producers_stopped, self._polls_stopped = threading.Event(), threading.Event()
        for host in hosts:
            host.write_env(**self.model.settings, BOT0_DAILY_TOKENS=10**11, **settings)
        self._hooks = [self._deploy_triggers(host, number) for number, host in enumerate(hosts)]

    def __enter__(self):
        work = [(self._produce_item, self._producers_stopped), (self._make_polls_due, self._polls_stopped)]
        work += [(self._create_sender(hook), self._producers_stopped) for hook in self._hooks]
        self._threads = [
            threading.Thread(target=self._run_periodically, args=one, daemon=True) for one in work
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._polls_stopped.set()
        self.stop_producing()
        self.model.__exit__()
        self.source.__exit__()

    def stop_producing(self):
        """Stop producing items. The polls continue."""
        self._producers_stopped.set()
        for thread in (self._threads[0], *self._threads[2:]):
            thread.join()

    @property
    def expected(self):
        """The numbers that each trigger must have."""
        polled = {f"poll-{n}": set(range(self.source.body["total"])) for n in range(len(self.hosts))}
        return (
            polled
            | {f"files-{n}": set(range(self.files)) for n in range(len(self.hosts))}
            | self.acknowledged
        )

    def _deploy_triggers(self, host, number):
        def build_prompt_option(kind):
            return ["--prompt", f"{kind}-{number} {{{{event_payload}}}}"]

        options = [f"--{name.replace('_', '-')}={value}" for name, value in RESPONSE.items()]
        options += ["--failover", "--yes"]
        script = ["--script", host.write_file("poll.py", SCRIPT), "--input", f"url={self.source.url}"]
        host.run_json(
            "deploy",
            f"poll-{number}",
            *script,
            "--cron",
            NEVER,
            "--auto-resume",
            *options,
            *build_prompt_option("poll"),
        )
        keys = "".join(f"{name}: {value}\n" for name, value in RESPONSE.items())
        host.write_agent(
            f"files-{number}",
            f"{keys}history: off\ntrigger: {{type: watch, paths: source}}",
            f"files-{number}",
        )
        host.run_command("run", f"files-{number}")
        self.acknowledged[f"hook-{number}"] = set()
        return host.run_json(
            "webhook", f"hook-{number}", "--scheme", "token", *options, *build_prompt_option("hook")
        )

    def _run_periodically(self, step, stopped):
        while not stopped.wait(self._seconds):
            with suppress(psycopg.Error, requests.RequestException):
                step()

    def _produce_item(self):
        self.source.body = {"total": self.source.body["total"] + 1}
        for host in self.hosts:
            host.write_file("draft", "x").rename(host.source / str(self.files))
        self.files += 1

    def _make_polls_due(self):
        self.hosts[0].run_sql("UPDATE ctx0_schedules SET next_run_at = now() WHERE next_run_at > now()")

    def _create_sender(self, hook):
        """Return a sender that retries each delivery, on a random host, until it is acknowledged."""
        done, rng = self.acknowledged[hook["name"]], random.Random(hook["name"])

        def send_delivery():
            host, number = rng.choice(self.hosts), len(done)
            headers = {"Authorization": f"Bearer {hook['secret']}", "Idempotency-Key": str(number)}
            url = f"http://{host.host}:{host.port}/hooks/{hook['id']}"
            if requests.post(url, json={"n": number}, headers=headers, timeout=3).ok:
                done.add(number)

        return send_delivery
