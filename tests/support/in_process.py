"""Drives the product from within the test process, on the `deployment` fixture's home."""

import asyncio
import json

from bot0_dagster.db import daemons, events
from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.execution import attempt_pool, consumer
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.state import EMPTY_STATE
from bot0_dagster.services import deploy, file_triggers, triggers
from bot0_dagster.services.deploy_definition import get_default_placement
from bot0_dagster.sources.registry import parse_definition
from tests.support.deployment import COUNTER, NEVER


def build_fields(name="watch", script=COUNTER, **others):
    response = {} if others.keys() & {"response_prompt", "notify"} else {"response_command": "cat"}
    source = {"detection_script": script, "script_name": "watch.py", "cron_expression": NEVER}
    return {"name": name} | source | response | others


def build_definition(*arguments, **options):
    return parse_definition(get_default_placement() | build_fields(*arguments, **options))


def deploy_script(*arguments, **options):
    """Deploy a script trigger, with its dry run and seeding poll, and return it."""
    proposal = deploy.propose_deploy(OPERATOR, build_fields(*arguments, **options))
    return triggers.find_trigger(OPERATOR, deploy.apply_proposal(OPERATOR, proposal).name)


def deploy_pushed(name="watch", **selected):
    """Deploy a trigger that is not a script, and return the deploy's result."""
    response = {} if "response_prompt" in selected else {"response_command": "cat"}
    return deploy.apply_proposal(
        OPERATOR, deploy.propose_deploy(OPERATOR, {"name": name} | response | selected)
    )


def store_trigger(*arguments, principal=OPERATOR, **options):
    """Insert a trigger with an empty state, without running its script, and return it."""
    selected = build_definition(*arguments, **options)
    trigger_id = trigger_rows.insert_trigger(principal, selected)
    triggers.set_state(trigger_id, EMPTY_STATE)
    return triggers.find_trigger(principal, selected.name)


def deploy_detector(kind, url, name="watch", fields=None, **options):
    source = {"detector": {"kind": kind, "url": url} | options, "cron_expression": NEVER}
    return triggers.find_trigger(OPERATOR, deploy_pushed(name, **source | (fields or {})).name)


def load_agent_file(path):
    return triggers.find_trigger(OPERATOR, file_triggers.load_file(OPERATOR, path).name)


def poll_trigger(name="watch"):
    return triggers.poll_trigger(triggers.find_trigger(OPERATOR, name)).poll


def build_script(result):
    """Return a Python script that prints `result`."""
    return f"print({json.dumps(result)!r})"


def enqueue_events(trigger, *payloads):
    return events.insert_events(trigger.id, [NewEvent("item", payload) for payload in payloads])


def start_run(named=(), report=lambda _: None):
    event_consumer = consumer.EventConsumer(daemons.get_local_daemon().id, "a-run", named, report)
    return event_consumer, asyncio.run_coroutine_threadsafe(
        event_consumer.run(linger=0), attempt_pool.get_event_loop()
    )


def process_events(named=()):
    """Claim and process events as one run does, and return their outcomes."""
    outcomes = []
    start_run(named, outcomes.append)[1].result(60)
    return outcomes
