"""A loopback stub for Composio's REST API, and its way of signing."""

import base64
import hmac
import json
import time
import uuid
from urllib.parse import parse_qsl, urlsplit

from tests.support.servers import Server

KEY = "the-composio-key"
SECRET = "the-subscription-secret"
MAIL = "GMAIL_NEW_GMAIL_MESSAGE"
CONFIG = {"type": "object", "properties": {"label": {"type": "string"}, "interval": {"type": "number"}}}


def sign_delivery(body, secret=SECRET, delivery=None):
    raw, delivery, now = json.dumps(body).encode(), delivery or f"msg_{uuid.uuid4()}", int(time.time())
    digest = hmac.digest(secret.encode(), f"{delivery}.{now}.".encode() + raw, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {
        "data": raw,
        "headers": {"webhook-id": delivery, "webhook-timestamp": str(now), "webhook-signature": signature},
    }


def create_tool(slug, *tags):
    parameters = {"type": "object", "properties": {"to": {"type": "string"}}}
    return {
        "slug": slug,
        "description": slug.lower().replace("_", " "),
        "input_parameters": parameters,
        "tags": tags,
        "toolkit": {"slug": slug.partition("_")[0].lower()},
    }


class Composio(Server):
    def __init__(self):
        super().__init__()
        slugs = [MAIL, *(f"GMAIL_OTHER_{number}" for number in range(119))]
        self.types = [{"slug": slug, "toolkit": {"slug": "gmail"}, "config": CONFIG} for slug in slugs]
        self.tools = [
            create_tool("GMAIL_FETCH_EMAILS", "readOnlyHint"),
            create_tool("GMAIL_SEND_EMAIL"),
            create_tool("INSTAGRAM_GET_COMMENTS", "readOnlyHint"),
            create_tool("SLACK_LIST_CHANNELS", "readOnlyHint"),
        ]
        # The accounts that a user has besides the Gmail one.
        self.other_accounts = []
        self.instances, self.subscriptions, self.executed = {}, [], []
        self.result = {"successful": True, "data": {"sent": True}, "error": None}

    @property
    def settings(self):
        return {
            "COMPOSIO_API_KEY": KEY,
            "COMPOSIO_BASE_URL": self.url,
            "BOT0_PUBLIC_URL": "https://bot0.example",
        }

    def reply(self, request):
        if request.headers.get("x-api-key") != KEY:
            return 401, {"error": {"message": "Invalid API key", "code": 801, "status": 401}}, {}
        url = urlsplit(request.path)
        path, query = url.path.removeprefix("/api/v3.1/").split("/"), dict(parse_qsl(url.query))
        found = self._handle_request(request.method, path, query, request.body)
        if isinstance(found, list):
            start = int(query.get("cursor", 0))
            end = start + min(int(query.get("limit", 50)), 50)
            found = {"items": found[start:end], "next_cursor": str(end) if end < len(found) else None}
        return (200, found, {}) if found else (404, {"error": {"message": "Not found", "status": 404}}, {})

    def _handle_request(self, method, path, query, body):
        match method, *path:
            case "GET", "triggers_types":
                return self.types if query.get("toolkit_slugs", "gmail") == "gmail" else []
            case "GET", "triggers_types", slug:
                return next((kind for kind in self.types if kind["slug"] == slug.upper()), None)
            case "POST", "trigger_instances", slug, "upsert":
                return self._upsert_instance(slug, body)
            case "GET", "trigger_instances", "active":
                listed = [self.instances[i] for i in query["trigger_ids"].split(",") if i in self.instances]
                return [i for i in listed if query.get("show_disabled") == "true" or not i["disabled_at"]]
            case "PATCH", "trigger_instances", "manage", instance if instance in self.instances:
                self.instances[instance]["disabled_at"] = (
                    "2027-01-01" if body["status"] == "disable" else None
                )
                return {"status": "success"}
            case "DELETE", "trigger_instances", "manage", instance:
                return self.instances.pop(instance, None)
            case "GET", "webhook_subscriptions":
                return self.subscriptions
            case (("POST" | "PATCH"), "webhook_subscriptions", *_):
                self.subscriptions = [{"id": "ws_1", "secret": SECRET} | body]
                return self.subscriptions[0]
            case "GET", "tools":
                return [
                    found
                    for found in self.tools
                    if query.get("query", "") in found["description"]
                    and query.get("toolkit_slug") in (None, found["toolkit"]["slug"])
                ]
            case "GET", "tools", slug:
                return next((found for found in self.tools if found["slug"] == slug.upper()), None)
            case "GET", "toolkits":
                return [found["toolkit"] for found in self.tools]
            case "POST", "tools", "execute", slug:
                self.executed.append(body | {"slug": slug})
                return self.result
            case "GET", "connected_accounts":
                account = {"id": f"ca_{query['user_ids']}", "status": "ACTIVE", "toolkit": {"slug": "gmail"}}
                return [
                    account | {"state": {"val": {"access_token": "an-oauth-token"}}},
                    *self.other_accounts,
                ]
            case "POST", "connected_accounts", "link":
                return {"redirect_url": "https://connect.example/1", "connected_account_id": "ca_new"}

    def _upsert_instance(self, slug, body):
        same = {
            "trigger_name": slug,
            "connected_account_id": f"ca_{body['user_id']}",
            "trigger_config": body["trigger_config"],
        }
        known = next((i for i in self.instances.values() if same.items() <= i.items()), None)
        instance = known or same | {"id": f"ti_{uuid.uuid4().hex[:8]}", "uuid": str(uuid.uuid4())}
        self.instances[instance["id"]] = instance | {"disabled_at": None}
        return {"trigger_id": instance["id"]}
