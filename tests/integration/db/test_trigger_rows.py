"""The stored form of a trigger."""

from dataclasses import fields
from decimal import Decimal

import psycopg
import pytest
from psycopg.types.json import Jsonb

from bot0_dagster.db import trigger_rows, triggers
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.trigger import IDENTITY_FIELDS
from bot0_dagster.models.trigger_views import TriggerRecord
from bot0_dagster.services.deploy_definition import resolve_definition
from bot0_dagster.sources import registry
from tests.support.deployment import CHECKOUT
from tests.support.in_process import store_trigger

pytestmark = pytest.mark.usefixtures("deployment")

PRIVATE_COLUMNS = {
    *("options", "state_text", "state_digest", "sample_event", "poll_lease", "poll_holder"),
    *("webhook_secret", "previous_secret"),
}


def insert_trigger(**options):
    definition = resolve_definition({"name": "watch", "notify": True} | options)
    return definition, triggers.get_trigger(triggers.insert_trigger(OPERATOR, definition))


@pytest.mark.parametrize(
    "source",
    [
        {"type": "manual"},
        {"type": "schedule", "cron_expression": "@daily", "missed": "all"},
        {"type": "watch", "watch_paths": ["source"], "max_wait_seconds": 2.5},
        {"type": "webhook", "webhook_scheme": "github", "payload_filter": "a"},
        {"type": "composio_native", "composio_slug": "A", "composio_config": {"a": [1, None]}},
        {"cron_expression": "@daily", "detection_script": "true", "script_name": "a", "inputs": {"a": "1"}},
        {"cron_expression": "@daily", "detector": {"kind": "visual", "url": "/a.png", "threshold": 0.1}},
        {
            "cron_expression": "@daily",
            "detector": {"kind": "page", "url": "http://a", "selector": "b", "below": 5},
        },
    ],
    ids=registry.get_kind,
)
def test_a_definition_is_read_back_unchanged(source):
    options = {"response_command": "cat", "temperature": "0.70", "max_cost_usd": 2, "paths": ["source/"]}
    definition, trigger = insert_trigger(**source, **options)
    assert trigger.to_fields() == definition.to_fields()
    assert trigger.source == definition.source
    assert isinstance(trigger.limits.max_cost_usd, Decimal)


def test_an_option_without_a_column_is_stored_unless_it_has_its_default(deployment):
    store_trigger(history="low", loop_detection=True, concurrency=2)
    assert deployment.get_trigger("watch")["options"] == {"history": "low"}


def test_the_columns_of_other_kinds_have_the_declared_defaults(deployment):
    _, trigger = insert_trigger(type="manual")
    row, expected = deployment.get_trigger("watch"), registry.get_default_fields() | trigger.to_fields()
    names = {*trigger_rows.OPTION_COLUMNS} - {"cwd"}
    assert {name: row[name] for name in names} == {name: expected[name] for name in names}


def test_each_column_is_an_option_public_or_listed_as_private(deployment):
    store_trigger()
    public = {*IDENTITY_FIELDS, *trigger_rows.OPTION_COLUMNS, *(item.name for item in fields(TriggerRecord))}
    assert deployment.get_trigger("watch").keys() - public == PRIVATE_COLUMNS


def test_a_trigger_whose_plugin_is_missing_loads_and_keeps_its_options(deployment):
    _, trigger = insert_trigger(type="manual")
    deployment.run_sql("""UPDATE ctx0_triggers SET type = 'removed', options = '{"topic": "a"}'""")
    trigger = triggers.get_trigger(trigger.id)
    assert "removed is unavailable" in trigger.source.list_warnings(trigger)[0]
    triggers.save_definition(trigger.id, trigger, trigger)
    assert deployment.get_trigger("watch")["options"] == {"topic": "a"}


def test_the_migration_turns_the_settings_of_an_agent_file_into_options(deployment):
    old_settings = {"history": 50, "temperature": 0.2, "max_output_tokens": None, "loop_detection": False}
    old_settings |= {"confirm": ["bash"], "mcp": ["shop"], "skills": [], "custom_tools": ["ledger"]}
    store_trigger()
    with psycopg.connect(deployment.database_url) as connection, connection.transaction(force_rollback=True):
        connection.execute(
            "UPDATE ctx0_triggers SET agent_file = %s", [Jsonb({"path": "a.md"} | old_settings)]
        )
        connection.execute("ALTER TABLE ctx0_triggers DROP COLUMN options")
        connection.execute((CHECKOUT / "migrations" / "versions" / "0014_trigger_options.sql").read_text())
        query = "SELECT agent_file, confirm_tools, options FROM ctx0_triggers"
        [(agent_file, confirm_tools, options)] = connection.execute(query)
    assert agent_file == {"path": "a.md"}
    assert confirm_tools == ["bash"]
    assert options == {
        "history": "medium",
        "temperature": Decimal("0.2"),
        "loop_detection": False,
        "mcp_configs": ["shop"],
        "custom_tools": ["ledger"],
        "strict_confirm": False,
    }
