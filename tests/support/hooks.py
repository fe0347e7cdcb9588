"""Deploys webhook triggers, and sends signed deliveries to them."""

import json
import uuid

import requests

from tests.support.in_process import deploy_pushed
from tests.support.senders import SENDERS


def deploy_hook(name="watch", scheme="token", **fields):
    return deploy_pushed(name, type="webhook", webhook_scheme=scheme, **fields)


def post_delivery(url, secret, body=b"{}", scheme="token", delivery_id=None, headers=None):
    """Send `body`, which is bytes or a JSON value, with the signature of `scheme`."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    signature = SENDERS[scheme](secret, data, delivery_id or str(uuid.uuid4()))
    return requests.post(url, data, headers=signature | (headers or {}), timeout=300)
