"""Each feature through each interface, at a usual size and at ten times that."""

import json
import re
import statistics
import subprocess
import time
from functools import partial
from urllib.parse import urljoin

import requests

from benchmarks.features import (
    BUSY,
    CALLS,
    FORMS,
    PAGES,
    ROUTES,
    WRITES,
    list_local_commands,
    list_remote_commands,
)
from benchmarks.pages import Shop
from benchmarks.polls import QUIET, measure_milliseconds
from benchmarks.usage import list_processes, measure_cores, measure_megabytes
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import trigger_tool
from tests.support.composio import MAIL, Composio, sign_delivery
from tests.support.dagster_ui import Sensor, list_sensor_names
from tests.support.deployment import NEVER, Deployment
from tests.support.in_process import store_trigger
from tests.support.servers import Model
from tests.support.waiting import wait_until

# Half the events are one trigger's. A tenth of all are failed, held or pending, and the rest have an attempt.
FILL = """
    WITH ids AS (SELECT array_agg(id ORDER BY name) AS ids FROM ctx0_triggers)
    INSERT INTO ctx0_trigger_events (user_id, trigger_id, type, payload, status, reason, hold_reason,
                                     session_id)
    SELECT (SELECT id FROM users), ids[CASE WHEN n % 2 = 0 THEN 1 ELSE 1 + n / 2 % {triggers} END], 'item',
           json_build_object('title', 'Item ' || n, 'body', repeat('word ', 60)),
           coalesce((ARRAY['failed', 'held', 'pending'])[1 + n % 29], 'completed'),
           (ARRAY['It failed.', 'budget'])[1 + n % 29], CASE n % 29 WHEN 1 THEN 'budget' END,
           gen_random_uuid()
    FROM ids, generate_series(1, {events}) n;
    INSERT INTO ctx0_sessions (id, user_id, trigger_id, trigger_name, event_id, attempt, status, output,
                               started_at, finished_at, reported)
    SELECT session_id, user_id, trigger_id, '', id, 1, status, 'An answer.',
           now() - interval '1 month' + seq * interval '1 s', now() - interval '1 day', true
    FROM ctx0_trigger_events WHERE status IN ('completed', 'failed');
    INSERT INTO ctx0_trigger_polls (user_id, trigger_id, outcome, summary, started_at)
    SELECT user_id, id, 'quiet', 'Nothing new.', now() FROM ctx0_triggers, generate_series(1, 200);
    INSERT INTO ctx0_spend SELECT user_id, current_date, 'usd', name, 0.25 FROM ctx0_triggers;
"""


class Client(requests.Session):
    """A client of the gateway that raises on an error status."""

    def __init__(self, base):
        super().__init__()
        self.base = base

    def request(self, method, url, **options):
        reply = super().request(method, urljoin(self.base, url), **options)
        reply.raise_for_status()
        return reply


class Stdio:
    """An MCP session with `bot0 mcp`."""

    def __init__(self, deployment):
        self.process = deployment.start_command("mcp", stdin=subprocess.PIPE)
        client = {"clientInfo": {"name": "scale", "version": "1"}, "capabilities": {}}
        self.send_request("initialize", protocolVersion="2025-06-18", **client)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self.process.stdin)

    def send_request(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        result = json.loads(self.process.stdout.readline())["result"]
        assert not result.get("isError"), result


def measure_scale(deployment, report_figure, triggers, events, payload_bytes):
    def measure_action(label, action, times=5):
        figure = statistics.median(measure_milliseconds(action) for _ in range(times))
        report_figure(f"{triggers:,}: {label}"[:56], f"{figure:,.0f} ms")

    shop, payload = Shop(), fill_database(deployment, triggers, events, payload_bytes)
    with deployment.run_gateway() as url, Client(url) as client:
        measure_deliveries(deployment, measure_action, client, payload)
        for words in [*list_local_commands(deployment), *list_remote_commands(shop)]:
            measure_action(
                f"bot0 {' '.join(map(str, words[:3]))}", partial(deployment.run_command, *words), 3
            )
        measure_api(deployment, measure_action, client)
        measure_console(deployment, measure_action, client, shop)
        measure_mcp(deployment, measure_action)
        measure_bulk_commands(deployment, measure_action)
    measure_running_daemon(
        deployment, lambda label, figure: report_figure(f"{triggers:,}: {label}", figure), triggers
    )
    with deployment.run_gateway():
        measure_action(f"bot0 delete {BUSY}", partial(deployment.run_command, "delete", BUSY, "--yes"), 1)
        for number in range(triggers):
            deployment.write_agent(f"agent-{number:04}", f"description: Number {number}\npaths: [./output]")
        for words in (["validate"], ["run", "agent-0250"], ["doctor"]):
            measure_action(
                f"bot0 {words[0]}, with as many agent files", partial(deployment.run_command, *words), 3
            )


def fill_database(deployment, triggers, events, payload_bytes):
    """Store `triggers` triggers and `events` events, and return a payload of `payload_bytes`."""
    deployment.write_env(**Model().settings, **Composio().settings)
    for number in range(triggers):
        store_trigger(
            f"trigger-{number:04}", QUIET, cron_expression=f"{number % 60} {number % 24} {NEVER[4:]}"
        )
    deployment.run_sql(FILL.format(triggers=triggers, events=events))
    # As autovacuum would have, while such a history grew.
    deployment.run_sql("VACUUM ANALYZE")
    for number in range(20):
        trigger_tool.call_tool(
            OPERATOR, {"action": "edit", "trigger": f"trigger-{number:04}", "budget_usd": 9}
        )
    rows = [{"id": n, "title": f"Row {n}, café", "price": n / 8} for n in range(payload_bytes // 60)]
    deployment.write_file("payload.json", json.dumps({"rows": rows}))
    return {"rows": rows}


def measure_deliveries(deployment, measure_action, client, payload):
    def send_delivery(hook, **options):
        assert client.request("POST", f"/hooks/{hook}", **options).json() == {"status": "stored"}

    hook = deployment.run_json("webhook", "large", "--scheme", "token", "--prompt", "Look.", "--yes")
    body, headers = json.dumps(payload), {"Authorization": f"Bearer {hook['secret']}"}
    measure_action(
        f"a webhook of {len(body) // 1000:,} KB",
        partial(send_delivery, hook["id"], data=body, headers=headers),
        25,
    )
    native = deployment.run_json("native", "create", "large-mail", "--slug", MAIL, "--notify", "--yes")
    message = {"type": "composio.trigger.message", "metadata": {"trigger_id": native["composio_trigger_id"]}}
    messages = [sign_delivery(message | {"id": f"msg_{number}", "data": payload}) for number in range(5)]
    measure_action("a Composio delivery of that size", lambda: send_delivery("composio", **messages.pop()))


def measure_api(deployment, measure_action, client):
    headers = {"Authorization": f"Bearer {deployment.run_json('tokens', 'create')['token']}"}
    for method, route, content in [*(("GET", route, None) for route in ROUTES), *WRITES]:
        measure_action(
            f"{method} {route}", partial(client.request, method, route, json=content, headers=headers)
        )


def measure_console(deployment, measure_action, client, shop):
    client.get(deployment.run_json("console")["url"])
    [large] = deployment.run_json("events", "large", "--limit", "1")
    for page in (*PAGES, f"/events/{large['id']}"):
        measure_action(f"console {page}", partial(client.get, page))
    form = {"token": re.search(r'name="token" value="([^"]+)', client.get("/new").text)[1]}
    form |= {"kind": "page", "name": "form", "trigger.url": f"{shop.url}/page/1", "notify": "on"}
    form |= {"trigger.cron": NEVER}
    for page in FORMS:
        measure_action(f"console POST {page}", partial(client.post, page, data=form), 1)


def measure_mcp(deployment, measure_action):
    session = Stdio(deployment)
    for call in CALLS:
        send_request = partial(session.send_request, "tools/call", name=trigger_tool.NAME, arguments=call)
        measure_action(f"MCP {' '.join(call.values())}", send_request)
    session.process.communicate()


def measure_bulk_commands(deployment, measure_action):
    measure_action("bot0 backup", partial(deployment.run_command, "backup", "backup.zip"), 1)
    restored = Deployment(deployment.workspace.with_name("restored"))
    measure_action(
        "bot0 restore", partial(restored.run_command, "restore", deployment.workspace / "backup.zip"), 1
    )
    measure_action(f"bot0 replay {BUSY}", partial(deployment.run_command, "replay", BUSY), 1)
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'failed' WHERE status IN ('pending', 'held')")


def measure_running_daemon(deployment, report_figure, triggers):
    started_at = time.time()
    with deployment.run_up() as process:
        report_figure("start to healthy", f"{time.time() - started_at:.1f} s")
        wait_until(lambda: len(list_sensor_names(deployment)) > triggers, 120, interval=3)
        time.sleep(30)
        used = measure_cores(partial(list_processes, deployment, process), 60)
        report_figure(
            "idle", f"{measure_megabytes(list_processes(deployment, process)):.0f} MB, {used:.3f} core"
        )
        deployment.deploy_script("one-more", "--notify")
        started_at = time.time()
        Sensor.from_trigger(deployment, "one-more", seconds=120)
        report_figure("a deploy shows in Dagster's UI", f"{time.time() - started_at:.1f} s")
