import psycopg
import pytest
import requests

from bot0_dagster.db import database, load_errors
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import trigger_tool, users
from tests.support.api_client import ApiClient
from tests.support.composio import MAIL
from tests.support.in_process import build_script, deploy_pushed, poll_trigger, store_trigger
from tests.support.servers import create_tool_call


@pytest.fixture
def guest(deployment):
    """A user other than the operator."""
    return Principal(users.save_user(OPERATOR, "other").id)


@pytest.fixture
def populated_tables(deployment, agent, composio, model):
    """The names of the tables that hold users' data, after a row of the operator's was stored in each."""
    deployment.write_env(**model.settings, **composio.settings)
    agent(
        create_tool_call("memory_save", section="a", content="b"),
        create_tool_call("file_write", path="a", content="b"),
        notify=True,
    )
    deploy_pushed("mail", type="composio_native", composio_slug=MAIL)
    store_trigger("polled", script=build_script({"fired": True, "events": [{"id": 1, "payload": 1}]}))
    poll_trigger("polled")
    deploy_pushed("files", type="watch", watch_paths=["source"])
    trigger_tool.call_tool(OPERATOR, {"action": "edit", "trigger": "polled", "budget_usd": 9})
    users.create_token(OPERATOR)
    owner_id = deployment.get_trigger("watch")["user_id"]
    deployment.run_sql(
        "INSERT INTO ctx0_poll_tokens VALUES ('a', %s, now()) ON CONFLICT DO NOTHING", owner_id
    )
    deployment.run_sql("INSERT INTO ctx0_reported_prices VALUES (gen_random_uuid(), 1)")
    deployment.run_sql(
        """INSERT INTO ctx0_circuit_breakers (id, account_id, outage_id, model, cause, reason)
           VALUES (gen_random_uuid(), gen_random_uuid(), gen_random_uuid(), 'local:a', 'key', 'A test.')"""
    )
    load_errors.save_load_error(deployment.workspace / "agents" / "broken.md", "A test.")
    rows = deployment.run_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {row["tablename"] for row in rows} - {"ctx0_schema_version", "ctx0_daemons", "users"}


def test_a_user_can_neither_read_nor_delete_the_rows_of_another(deployment, populated_tables, guest):
    with database.confine(guest):
        for table in populated_tables:
            assert deployment.run_sql(f"SELECT 1 FROM {table}"), f"{table} needs a row to hide"
            assert database.fetch_rows(f"SELECT * FROM {table}") == []
            assert database.execute(f"DELETE FROM {table}") == 0


def test_a_user_reads_their_own_rows(deployment):
    trigger = store_trigger()
    with database.confine(Principal(trigger.user_id)):
        assert database.fetch_column("SELECT id FROM ctx0_triggers") == [trigger.id]


def test_the_confined_role_cannot_bypass_row_level_security(guest):
    with database.confine(guest):
        role = database.fetch_row(
            "SELECT rolname, rolsuper, rolbypassrls FROM pg_roles WHERE rolname = current_user"
        )
    assert role == {"rolname": "bot0_api_postgres", "rolsuper": False, "rolbypassrls": False}


def test_a_user_sees_no_other_user(guest):
    with database.confine(guest):
        assert database.fetch_column("SELECT id FROM users") == [guest.user_id]


@pytest.mark.parametrize("statement", ["UPDATE users SET name = 'x'", "DELETE FROM ctx0_daemons"])
def test_a_user_cannot_change_the_shared_tables(guest, statement):
    with database.confine(guest):
        assert database.execute(statement) == 0


def test_a_user_cannot_insert_a_row_for_another(guest):
    owner_id = users.find_user_id("local")
    query = "INSERT INTO ctx0_triggers (user_id, name, type) VALUES (%(owner)s, 'x', 'webhook')"
    with database.confine(guest), pytest.raises(psycopg.errors.InsufficientPrivilege):
        database.execute(query, owner=owner_id)


@pytest.fixture
def hidden_trigger(deployment, guest):
    """The trigger `watch` of each user, which only a policy hides: no query filters it out."""
    store_trigger()
    store_trigger(principal=guest)
    deployment.run_sql("CREATE POLICY hide_watch ON ctx0_triggers AS RESTRICTIVE USING (name <> 'watch')")
    yield
    deployment.run_sql("DROP POLICY hide_watch ON ctx0_triggers")


@pytest.mark.parametrize("user", [None, "other"])
def test_policies_apply_to_every_api_token(gateway, hidden_trigger, user):
    assert ApiClient(gateway, user)("GET", "/triggers") == []


def test_policies_apply_to_the_console_of_a_user(gateway, hidden_trigger, guest):
    response = requests.Session().get(users.build_login_url(guest))
    assert "Nothing is being watched yet" in response.text


def test_policies_apply_to_the_user_option(deployment, hidden_trigger):
    assert deployment.run_json("--user", "other", "list") == []
    assert len(deployment.run_json("list")) == 1
