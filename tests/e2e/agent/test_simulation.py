"""The command `bot0 test`: its options, its report and the calls that it simulates."""

import shlex

import pytest

from bot0_dagster.db import events
from bot0_dagster.models.event import NewEvent
from tests.support.deployment import MCP_SERVER
from tests.support.in_process import (
    deploy_pushed,
    enqueue_events,
    process_events,
    store_trigger,
)
from tests.support.model_stubs import get_request_text
from tests.support.servers import create_tool_call

PNG = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture(autouse=True)
def configure_model(deployment, model, server):
    deployment.write_env(
        **model.settings, TOKEN="a-real-token", BOT0_NOTIFY=f"json://{server.address}/notify"
    )


def test_reads_run_and_writes_are_simulated(deployment, model, server):
    ledger = deployment.write_file("source/ledger.csv", "name,total\n")
    store_trigger(
        response_prompt="Go.",
        paths=[str(deployment.source)],
        http_secrets=[f"TOKEN GET,POST {server.url}"],
        mcp_servers={"shop": shlex.join(MCP_SERVER)},
    )
    reads = [
        create_tool_call("shop_price", item="tea"),
        create_tool_call("file_read", path="ledger.csv"),
        create_tool_call("http_request", url=f"{server.url}/issue"),
    ]
    writes = [
        create_tool_call("http_request", url=f"{server.url}/comments", method="post", body="Thanks"),
        *(create_tool_call(tool, path="ledger.csv", content="x") for tool in ("file_write", "file_append")),
        create_tool_call("file_edit", path="ledger.csv", old_text="name", new_text="x"),
        create_tool_call("file_move", source="ledger.csv", destination="moved.csv"),
        create_tool_call("file_delete", path="ledger.csv"),
        create_tool_call("bash", command="> ledger.csv"),
        *(create_tool_call(tool, section="a", content="x") for tool in ("memory_save", "memory_append")),
        create_tool_call("notify", message="Hello"),
        create_tool_call("improvement_note", error="a", diagnosis="b", suggested_fix="c"),
        create_tool_call("shop_order", item="tea"),
    ]
    model.script = [reads, writes]
    report = deployment.run_json("test", "watch")
    assert report["status"] == "completed"
    assert [call["tool"] for call in report["simulated_calls"]] == [call["name"] for call in writes]
    assert model.results[1:3] == ["1\tname,total", "HTTP 200\n{}"]
    assert "tea costs 3" in model.results[0]
    assert [request.method for request in server.requests] == ["GET"]
    assert ledger.read_text() == "name,total\n"
    assert not (deployment.source / "orders").exists()
    assert deployment.get_trigger("watch")["improvement_notes"] == []
    assert deployment.run_sql("SELECT 1 FROM ctx0_memory UNION ALL SELECT 1 FROM ctx0_notifications") == []


def test_the_terminal_lists_the_simulated_calls(deployment, model):
    store_trigger(response_prompt="Go.", paths=[str(deployment.source)])
    model.script = [
        create_tool_call("file_append", path="log.txt", content="one\ntwo"),
        create_tool_call("file_delete", path="items"),
        create_tool_call("file_write", path="/etc/planted", content="x"),
    ]
    stdout = deployment.run_command("test", "watch")
    assert "Simulated 2 calls. With --live, it would run:\n  file_append\n" in stdout
    assert "| content: one\n    | two\n" in stdout
    assert "file_delete, after asking because it deletes" in stdout
    assert "outside the allowed paths" in model.results[2]


def test_a_live_test_runs_the_writes_and_labels_each_notification(deployment, model, server):
    store_trigger(response_prompt="Go.", paths=[str(deployment.source)], notify=True)
    model.script = [
        create_tool_call("file_write", path="made", content="x"),
        create_tool_call("notify", message="Hello"),
    ]
    deployment.run_command("test", "watch", "--live")
    assert (deployment.source / "made").read_text() == "x"
    assert [request.body["title"] for request in server.requests] == ["watch (test): test"]
    assert [row["title"] for row in deployment.run_sql("SELECT title FROM ctx0_notifications")] == [
        "watch (test): test"
    ]


def test_a_past_event_reaches_the_model_as_it_did_live(deployment, model):
    trigger = store_trigger(response_prompt="Look at {{event_payload}}.")
    [event_id] = events.insert_events(trigger.id, [NewEvent("changed", {"a": 1}, images={"after": PNG})])
    process_events()
    live_request = get_request_text(model)
    enqueue_events(trigger, "a later event")
    deployment.run_command("test", "watch", "--event", event_id.hex[:8])
    assert get_request_text(model) == live_request


@pytest.mark.parametrize(
    ("scheme", "event_type", "expected"),
    [("token", None, "order.paid"), ("github", "push", "push"), ("github", None, "test")],
)
def test_a_payload_does_not_get_the_type_of_the_last_event(deployment, model, scheme, event_type, expected):
    deployed = deploy_pushed(type="webhook", webhook_scheme=scheme, response_prompt="Go.")
    events.insert_events(deployed.id, [NewEvent("issues", {})])
    options = ["--payload", deployment.write_file("sample.json", '{"type": "order.paid"}')]
    report = deployment.run_json("test", "watch", *options, *(["--type", event_type] if event_type else []))
    assert f'Event type: "{expected}"' in model.prompts[0]
    assert ("Add --type" in str(report["warnings"])) == (expected == "test")


def test_invalid_options_are_named_in_the_error(deployment):
    [event_id] = enqueue_events(store_trigger("other"), 1)
    store_trigger()
    assert "--type needs --payload" in deployment.get_error("test", "watch", "--type", "push")
    assert "not an event of watch" in deployment.get_error("test", "watch", "--event", event_id)
