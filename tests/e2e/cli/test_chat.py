"""`bot0 mcp` with the official client, and `bot0 chat` in a terminal."""

import asyncio
import json
import os
import pty

from mcp import StdioServerParameters

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.deployment import BIN, COUNTER
from tests.support.in_process import poll_trigger
from tests.support.servers import create_tool_call
from tests.support.trigger_tool import DEPLOY, build_elicitation_callback, connect_client


def test_the_official_client_calls_every_action_over_stdio(deployment, composio):
    deployment.write_file("count.py", COUNTER)
    deployment.add_items("old")
    server = StdioServerParameters(
        command=str(BIN / "bot0"), args=["mcp"], env=deployment.env, cwd=deployment.workspace
    )
    callback = build_elicitation_callback(*["accept"] * 7)

    async def call_actions():
        async with connect_client(server, elicitation_callback=callback) as call:
            [trigger_type, *_] = await call("list_native_types", toolkit="gmail")
            assert (await call("search_tools", toolkit="gmail"))[0]["slug"] == "GMAIL_FETCH_EMAILS"
            native = {
                "trigger_slug": trigger_type["slug"],
                "trigger_config": {"label": "INBOX"},
                "notify": True,
            }
            assert (await call("create_native", name="mail", **native))["applied"]
            [daemon] = await call("network")
            assert (await call("deploy", **DEPLOY, target_daemon=daemon["id"]))["state_origin"] == "seeded"
            assert [row["name"] for row in await call("list")] == ["mail", "watch"]
            deployment.add_items("new")
            assert (await call("dry_run", trigger="watch"))["events_found"] == 1
            assert (await call("pause", trigger="watch"))["status"] == "paused"
            assert (await call("resume", trigger="watch"))["status"] == "active"
            poll_trigger()
            deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'failed'")
            assert (await call("replay", trigger="watch"))["replayed"] == 1
            assert (await call("edit", trigger="watch", description="Counts"))["changed"] == ["description"]
            await call("reset_state", trigger="watch")
            details = await call("get", trigger="watch")
            assert details["state"] == {}
            assert details["description"] == "Counts"
            assert len(details["recent_events"]) == 1
            assert await call("notes") == []
            assert (await call("delete", trigger="watch"))["cancelled_events"] == 1

    asyncio.run(call_actions())
    assert "events found: 1" in callback.questions[1]
    assert "source/" in callback.questions[1]
    operations = [question.split()[2] for question in callback.questions[2:]]
    assert operations == ["pause", "resume", "replay", "reset_state", "delete"]
    assert [summary.name for summary in triggers.list_triggers(OPERATOR)] == ["mail"]


def test_a_chat_turns_one_sentence_into_a_confirmed_trigger(deployment, model, composio):
    deployment.write_env(**model.settings, **composio.settings)
    deployment.add_items("old")
    path = ".bot0/triggers/watch/detect.py"
    first_calls = [create_tool_call("trigger", action="list_native_types", toolkit="gmail")]
    second_calls = [
        create_tool_call("file_write", path=path, content=COUNTER),
        create_tool_call("trigger", action="dry_run", detection_script_path=path),
        create_tool_call("trigger", action="deploy", **DEPLOY | {"detection_script_path": path}),
    ]
    model.script = lambda body: (
        second_calls if {"role": "user", "content": "Go on"} in body["messages"] else first_calls
    )
    controller_fd, terminal_fd = pty.openpty()
    process = deployment.start_command("chat", "Tell me of new items", stdin=terminal_fd)
    os.write(controller_fd, b"Go on\ny\n\n")
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert stdout.count(model.text) == 2
    assert "events found: 1" in stderr
    assert json.loads(model.results[1])["fires_again"] is False
    assert "Tell me of new items" in str(model.requests[-1].body["messages"])
    assert [summary.name for summary in triggers.list_triggers(OPERATOR)] == ["watch"]
