"""A client of the REST API that validates each response against the gateway's OpenAPI schema."""

import json
import re
from functools import cache

import requests
from jsonschema import Draft202012Validator

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import users

# Composio's catalogue entries are returned whole.
_OPEN_MODELS = ("TriggerTypeEntry", "ToolEntry", "ToolkitEntry")


def parse_strict_json(text):
    """Parse `text` as other programs do. Python's parser would accept NaN and Infinity."""

    def reject_constant(name):
        raise ValueError(f"{name} is not valid JSON")

    return json.loads(text, parse_constant=reject_constant)


@cache
def fetch_openapi(gateway):
    """Return the schema, in which an object now rejects each key that it does not declare."""
    document = requests.get(f"{gateway}/api/openapi.json").json()
    for name, schema in document["components"]["schemas"].items():
        if "properties" in schema and name not in _OPEN_MODELS:
            schema.setdefault("additionalProperties", False)
    return document


class ApiClient:
    def __init__(self, gateway, user=None):
        if user:
            users.save_user(OPERATOR, user)
        self.gateway = gateway
        self.token = users.create_token(OPERATOR, for_user=user).token
        # The operations that have returned a valid, non-empty result.
        self.operation_ids = set()

    def send_request(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        response = requests.request(method, f"{self.gateway}/api{path}", json=body or None, headers=headers)
        self.validate_response(response)
        return response

    def __call__(self, method, path, **body):
        response = self.send_request(method, path, **body)
        assert response.ok, response.text
        return response.json()

    def validate_response(self, response):
        document = fetch_openapi(self.gateway)
        path = response.request.path_url.partition("?")[0]
        [operation] = (
            methods[response.request.method.lower()]
            for template, methods in document["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path)
        )
        responses = operation["responses"]
        declared = responses.get(str(response.status_code)) or responses[f"{response.status_code // 100}XX"]
        schema = declared["content"]["application/json"]["schema"] | {"components": document["components"]}
        result = parse_strict_json(response.text)
        Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(result)
        if result and str(response.status_code) in responses:
            self.operation_ids.add(operation["operationId"])
