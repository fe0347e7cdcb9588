"""Deploys Composio triggers, and sends Composio's webhooks to a gateway."""

import requests

from tests.support.composio import MAIL, sign_delivery
from tests.support.in_process import deploy_pushed


def deploy_native(name="watch", **fields):
    """Deploy a trigger, and return the id of its instance."""
    return deploy_pushed(name, type="composio_native", composio_slug=MAIL, **fields).composio_trigger_id


def build_message(instance_id, data=None):
    metadata = {"trigger_id": instance_id, "trigger_slug": MAIL}
    return {"id": "msg_1", "type": "composio.trigger.message", "metadata": metadata, "data": data or {"n": 1}}


def send_webhook(gateway, body, **options):
    return requests.post(f"{gateway}/hooks/composio", **sign_delivery(body, **options))


def list_alert_titles(deployment):
    rows = deployment.run_sql("SELECT title FROM ctx0_notifications WHERE kind = 'alert'")
    return [row["title"] for row in rows]
