"""An event waits for a decision, and then resumes without repeating a tool call."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bot0_dagster.agent import tool_executor
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import consumer, outcome_reports
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, triggers
from tests.support.event_queue import list_alert_titles
from tests.support.in_process import enqueue_events, process_events, start_run
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until

APPEND_CALL = create_tool_call("file_append", path="log", content="first\n")


def test_interrupted_call_is_reported_as_unknown_and_not_repeated(deployment, agent, model):
    agent(permission_mode="dangerously_auto", paths=[str(deployment.source)])
    model.script = [[APPEND_CALL, create_tool_call("bash", command="echo x >> started; sleep 300")]]
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 1)
    event_consumer, future = start_run()
    wait_until((deployment.source / "started").exists)
    event_consumer.stop(consumer.RELEASED)
    future.result(10)
    process_events()
    assert model.results == [f"Appended to {deployment.source}/log.", tool_executor.INTERRUPTED_RESULT]
    assert [(deployment.source / name).read_text() for name in ("log", "started")] == ["first\n", "x\n"]


def test_waiting_event_does_not_block_its_queue(deployment, agent, model):
    agent(create_tool_call("ask_user", question="Why?"))
    model.script = []
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 2)
    process_events()
    assert deployment.list_statuses("watch") == ["waiting", "completed"]


def test_expired_request_is_reported_and_its_call_does_not_run(deployment, agent, model):
    agent(APPEND_CALL, permission_mode="ask", paths=[str(deployment.source)])
    [request] = deployment.run_json("approvals")
    deployment.run_sql("UPDATE ctx0_tool_calls SET expires_at = now()")
    assert "already expired" in deployment.get_error("approve", request["id"])
    outcome_reports.expire_approvals()
    process_events()
    assert model.results == [tool_executor.EXPIRED_RESULT]
    assert not (deployment.source / "log").exists()
    assert [request["status"] for request in deployment.run_json("approvals", "--all")] == ["expired"]
    assert list_alert_titles(deployment)[-1] == "watch: a request expired"


def test_model_receives_edited_arguments_and_the_reason_for_a_denial(deployment, agent, model):
    agent(
        [APPEND_CALL, create_tool_call("file_write", path="other", content="x")],
        permission_mode="ask",
        paths=[str(deployment.source)],
    )
    first, second = (request["id"] for request in deployment.run_json("approvals"))
    assert "cannot take those arguments" in deployment.get_error("approve", first, "--args", '{"content": 1}')
    deployment.run_command("approve", first, "--args", json.dumps({"content": "edited"}))
    assert process_events() == []
    deployment.run_command("deny", second, "--reason", "Not that file.")
    process_events()
    assert (deployment.source / "log").read_text() == "edited"
    assert not (deployment.source / "other").exists()
    assert '"content": "edited"' in model.results[0]
    assert model.results[1] == "ERROR: The owner said no. Not that file."


def test_approval_does_not_cover_a_later_call_with_the_same_id(deployment, agent):
    agent(
        APPEND_CALL,
        create_tool_call("file_append", path="log", content="more"),
        permission_mode="ask",
        paths=[str(deployment.source)],
    )
    deployment.run_command("approve", deployment.run_json("approvals")[0]["id"])
    process_events()
    assert [request["arguments"]["content"] for request in deployment.run_json("approvals")] == ["more"]
    assert (deployment.source / "log").read_text() == "first\n"


def test_only_one_concurrent_decision_is_recorded(deployment, agent):
    agent(APPEND_CALL, permission_mode="ask")
    [request] = deployment.run_json("approvals")

    def try_decision(decide):
        with suppress(Bot0Error):
            return decide(OPERATOR, request["id"])

    with ThreadPoolExecutor(6) as threads:
        results = threads.map(try_decision, [approvals.approve_request, approvals.deny_request] * 3)
        assert sum(result is not None for result in results) == 1
    assert len(process_events()) == 1


def test_choice_question_accepts_only_its_options(deployment, agent, model):
    agent(create_tool_call("ask_user", question="Which?", kind="choice", options=["Tea", "Coffee"]))
    assert list_alert_titles(deployment)[0] == "watch has a question"
    [request] = deployment.run_json("approvals")
    assert "one of: Tea, Coffee" in deployment.get_error("approve", request["id"], "--answer", "milk")
    deployment.run_command("approve", request["id"], "--answer", " coffee")
    process_events()
    assert model.results == ["The owner answered: Coffee"]


def test_cancelling_an_event_withdraws_its_request(deployment, agent):
    agent(APPEND_CALL, permission_mode="ask")
    [request] = deployment.run_json("approvals")
    deployment.run_command("cancel", "watch")
    assert deployment.run_json("approvals") == []
    assert "withdrawn" in deployment.get_error("approve", request["id"])


def test_agent_and_failure_each_add_an_improvement_note(deployment, agent, model):
    agent(
        create_tool_call(
            "improvement_note", error="Noise", diagnosis="Fires on ads.", suggested_fix="Filter them."
        )
    )
    model.refusal = lambda request: "tools" in request.body and "This request is not allowed."
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 1, 2, 3)
    process_events()
    by_agent, by_bot0 = deployment.run_json("notes")
    assert {"timestamp", "sessionId", "daemonId", "phase", "error", "diagnosis"} < by_agent.keys()
    assert by_agent["suggestedFix"] == "Filter them."
    assert by_bot0["phase"] == "response"
    assert by_bot0["suggestedFix"].startswith("`bot0 logs ")
    assert (
        len(deployment.run_sql("SELECT 1 FROM ctx0_notifications WHERE title = 'watch: a response failed'"))
        == 1
    )
    deployment.run_command("notes", "dismiss", by_agent["id"][:8])
    deployment.run_command("notes", "resolve", by_bot0["id"])
    assert deployment.run_json("notes") == []
    assert [note["status"] for note in deployment.run_json("notes", "--all")] == ["dismissed", "resolved"]


def test_calls_after_a_waiting_call_keep_their_order(deployment, agent):
    reply = [
        create_tool_call("file_delete", path="items"),
        create_tool_call("file_write", path="items", content="new"),
    ]
    agent(reply, paths=[str(deployment.source)])
    [request] = deployment.run_json("approvals")
    assert (deployment.source / "items").read_text() == ""
    deployment.run_command("approve", request["id"])
    process_events()
    assert (deployment.source / "items").read_text() == "new"


def test_call_in_the_same_reply_as_a_question_is_skipped(deployment, agent, model):
    agent([create_tool_call("ask_user", question="May I?"), APPEND_CALL], paths=[str(deployment.source)])
    deployment.run_command("approve", deployment.run_json("approvals")[0]["id"], "--answer", "no")
    process_events()
    assert model.results[1] == tool_executor.SKIPPED_RESULT
    assert not (deployment.source / "log").exists()


def test_replay_repeats_calls_only_with_afresh(deployment, agent, model):
    model.refusal = lambda request: len(request.body["messages"]) > 2 and "no more"
    agent(APPEND_CALL, paths=[str(deployment.source)])
    for options, lines in (([], 1), (["--afresh"], 2)):
        assert deployment.run_json("replay", "watch", *options) == {"replayed": 1}
        process_events()
        assert (deployment.source / "log").read_text() == "first\n" * lines
