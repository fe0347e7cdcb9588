import pytest

from bot0_dagster.sources import registry
from bot0_dagster.web import request_bodies
from tests.support import strategies


@pytest.mark.parametrize("body", [request_bodies.Deploy, request_bodies.Edit])
def test_the_schema_describes_every_option(body):
    properties = body.model_json_schema()["properties"]
    for option in registry.list_declarations():
        siblings = properties[option.parent]["properties"] if option.parent else properties
        assert siblings[option.name]["description"]


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_a_deploy_passes_on_exactly_the_fields_that_it_is_given(tmp_path, kind):
    fields = strategies.parse_fields(strategies.build_minimal_fields(kind, tmp_path)).to_fields()
    del fields["target_daemon_id"], fields["agent_file"]
    assert request_bodies.Deploy(**fields, confirm=True).get_changes() == fields
