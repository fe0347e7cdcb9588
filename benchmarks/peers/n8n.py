"""n8n on Postgres: a webhook, and then one HTTP request to the model or else its AI Agent node."""

import json
import os
import subprocess
from urllib.parse import urlsplit

from benchmarks.peers.base import Peer, install_package, is_responding
from tests.support.deployment import find_free_port
from tests.support.postgres import Postgres

PACKAGE = "n8n@2.33.3"
# These disable telemetry and other outbound requests.
OFFLINE = dict.fromkeys(
    (
        *("N8N_DIAGNOSTICS_ENABLED", "N8N_VERSION_NOTIFICATIONS_ENABLED", "N8N_TEMPLATES_ENABLED"),
        *("N8N_PERSONALIZATION_ENABLED", "N8N_LICENSE_AUTO_RENEW_ENABLED", "N8N_DYNAMIC_BANNERS_ENABLED"),
    ),
    "false",
) | {"N8N_DISABLED_MODULES": "mcp-registry,community-packages"}


def install_n8n():
    """On Node.js 24, from conda-forge: its model clients fail on 26."""
    home = (
        install_package(
            "nodejs-24", ["micromamba", "create", "-y", "-p", "./env", "-c", "conda-forge", "nodejs=24"]
        )
        / "env"
    )
    os.environ["PATH"] = f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"
    install = ["npm", "install", "--prefix", ".", PACKAGE, "--before=2026-08-01", "--ignore-scripts"]
    # Its AI nodes load SQLite, which is built here, and not downloaded.
    gyp = home / "lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js"
    build = [
        "env",
        f"CPATH={home / 'include'}",
        "node",
        gyp,
        "rebuild",
        "-C",
        "node_modules/sqlite3",
        f"--nodedir={home}",
    ]
    return install_package(PACKAGE, install, build) / "node_modules" / ".bin" / "n8n"


def build_node(name, kind, version, **parameters):
    return {"id": name, "name": name, "type": kind, "typeVersion": version, "position": [0, 0]} | {
        "parameters": parameters
    }


def build_link(source, target, kind="main"):
    return {source: {kind: [[{"node": target, "type": kind, "index": 0}]]}}


class N8n(Peer):
    name = "n8n, HTTP request"

    def __init__(self, directory, model):
        super().__init__(directory, model)
        self.program = install_n8n()
        postgres = self.cleanup.enter_context(Postgres(directory / "postgres"))
        self.database = postgres.process.pid
        settings = {"DB_TYPE": "postgresdb", "DB_POSTGRESDB_HOST": "127.0.0.1", "DB_POSTGRESDB_USER": "bot0"}
        settings |= {"DB_POSTGRESDB_PORT": urlsplit(postgres.url).port, "DB_POSTGRESDB_DATABASE": "postgres"}
        settings |= {"N8N_USER_FOLDER": directory, "N8N_LISTEN_ADDRESS": "127.0.0.1", "N8N_PORT": self.port}
        settings |= {"N8N_RUNNERS_BROKER_PORT": find_free_port()}
        self.env = os.environ | OFFLINE | {name: str(value) for name, value in settings.items()}
        hook = build_node("hook", "n8n-nodes-base.webhook", 2, httpMethod="POST", path="race") | {
            "webhookId": "race"
        }
        nodes, links = self.build_nodes()
        workflow = {"id": "race", "name": "race", "nodes": [hook, *nodes], "connections": links}
        self.import_object("workflow", workflow | {"active": False, "settings": {"executionOrder": "v1"}})
        self.run_cli("publish:workflow", "--id=race")

    def build_nodes(self):
        body = "={{ { model: 'stub', messages: [{ role: 'user', content: JSON.stringify($json.body) }] } }}"
        options = {"method": "POST", "url": f"{self.model.url}/v1/chat/completions", "sendBody": True}
        ask = build_node(
            "ask", "n8n-nodes-base.httpRequest", 4.2, specifyBody="json", jsonBody=body, **options
        )
        return [ask], build_link("hook", "ask")

    def import_object(self, kind, value):
        (self.directory / "import.json").write_text(json.dumps([value]))
        self.run_cli(f"import:{kind}", f"--input={self.directory / 'import.json'}")

    def run_cli(self, *arguments):
        subprocess.run([self.program, *arguments], env=self.env, check=True, stdout=subprocess.DEVNULL)

    def start_processes(self):
        (self.directory / "log").write_text("")
        self.start_process(self.program, "start", env=self.env)

    def is_ready(self):
        is_active = "Editor is now accessible" in (self.directory / "log").read_text()
        return is_active and is_responding(f"http://127.0.0.1:{self.port}/healthz/readiness")

    def build_delivery(self, number):
        return "/webhook/race", {}, self.build_body(number)


class N8nAgent(N8n):
    name, burst_size = "n8n, AI Agent", 500

    def build_nodes(self):
        key = {"id": "stub", "name": "stub"}
        data = {"apiKey": "unused", "url": f"{self.model.url}/v1"}
        self.import_object("credentials", key | {"type": "openAiApi", "data": data})
        prompt = {"promptType": "define", "text": "=Look: {{ JSON.stringify($json.body) }}"}
        agent = build_node("agent", "@n8n/n8n-nodes-langchain.agent", 2.2, **prompt)
        model = build_node("model", "@n8n/n8n-nodes-langchain.lmChatOpenAi", 1, model="stub")
        links = build_link("hook", "agent") | build_link("model", "agent", "ai_languageModel")
        return [agent, model | {"credentials": {"openAiApi": key}}], links
