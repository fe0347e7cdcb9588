import json

import pytest
from jsonschema import Draft202012Validator

from bot0_dagster.common import exact_json
from bot0_dagster.services import trigger_tool
from bot0_dagster.services.trigger_tool_schema import PARAMETER_NAMES
from bot0_dagster.sources import registry
from tests.support import strategies


def test_the_schema_is_valid():
    Draft202012Validator.check_schema(trigger_tool.build_schema())


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_the_schema_accepts_every_option_of_a_kind(tmp_path, kind):
    fields = strategies.parse_fields(strategies.build_minimal_fields(kind, tmp_path)).to_fields()
    for option in registry.list_declarations(kind):
        if option.parent and option.default is not None:
            fields[option.parent].setdefault(option.name, option.default)
    del fields["target_daemon_id"], fields["agent_file"]
    arguments = {
        PARAMETER_NAMES.get(name, name): value for name, value in fields.items() if value is not None
    }
    errors = Draft202012Validator(trigger_tool.build_schema()).iter_errors(
        json.loads(exact_json.dumps({"action": "deploy", **arguments}))
    )
    assert [error.message for error in errors] == []


def test_the_schema_has_every_option():
    properties = trigger_tool.build_schema()["properties"]
    for option in registry.list_declarations():
        siblings = properties[option.parent]["properties"] if option.parent else properties
        assert PARAMETER_NAMES.get(option.name, option.name) in siblings


def test_the_schema_averages_few_characters_an_option():
    assert len(json.dumps(trigger_tool.build_schema())) < 130 * len(registry.list_declarations())
