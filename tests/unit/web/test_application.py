import pytest

from bot0_dagster.sources import registry
from bot0_dagster.web.application import app


@pytest.fixture(scope="module")
def openapi():
    return app.openapi()


def get_properties(openapi, model_name):
    return openapi["components"]["schemas"][model_name]["properties"].keys()


def has_model(schema):
    """Whether `schema` declares a type, and for an object also its keys or the type of its values."""
    if alternatives := schema.get("anyOf"):
        return all(map(has_model, alternatives))
    if schema.get("type") in ("array", "object"):
        inner = schema.get("items") or schema.get("additionalProperties")
        return isinstance(inner, dict) and has_model(inner)
    return "$ref" in schema or "type" in schema


def test_every_route_has_a_response_model(openapi):
    untyped = [
        operation["operationId"]
        for methods in openapi["paths"].values()
        for operation in methods.values()
        if not has_model(operation["responses"]["200"]["content"]["application/json"]["schema"])
    ]
    assert untyped == []


def test_the_deploy_body_has_every_option(openapi):
    names = {declaration.parent or declaration.name for declaration in registry.list_declarations()}
    assert names - get_properties(openapi, "Deploy") == set()


def test_the_trigger_model_has_every_stored_option(openapi):
    assert registry.get_default_fields().keys() - get_properties(openapi, "Trigger") == set()


def test_the_trigger_model_has_no_secret_column(openapi):
    assert {"webhook_secret", "previous_secret"} & get_properties(openapi, "Trigger") == set()
