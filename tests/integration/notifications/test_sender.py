"""Delivery of the outbox."""

from bot0_dagster.notifications.sender import deliver_outbox
from tests.support.in_process import enqueue_events, poll_trigger, process_events, store_trigger
from tests.support.servers import Server


def list_messages(server):
    return [(request.body["title"], request.body["message"]) for request in server.requests]


def test_notify_response_sends_a_summary_of_the_payload(deployment, server):
    deployment.write_env(BOT0_NOTIFY=f"json://{server.address}")
    enqueue_events(store_trigger(notify=True), {"title": "<b>Hi</b>", "tags": ["a", {"n": 1, "m": None}]})
    process_events()
    deliver_outbox()
    deliver_outbox()
    assert list_messages(server) == [("watch: item", "title: <b>Hi</b>\ntags:\n  - a\n  - n: 1\n    m: null")]


def test_command_response_sends_its_output(deployment, server):
    deployment.write_env(BOT0_NOTIFY=f"json://{server.address}")
    enqueue_events(store_trigger(notify=True, response_command="echo done"), 1)
    process_events()
    deliver_outbox()
    assert list_messages(server) == [("watch: item", "done")]


def test_outbox_waits_for_a_target_and_retries_only_the_failed_one(deployment, server):
    store_trigger(script="exit('broken')")
    for _ in range(5):
        poll_trigger()
    deliver_outbox()
    with Server() as failing_server:
        failing_server.replies = [(500, {}, {})]
        deployment.write_env(
            BOT0_NOTIFY=f"json://{server.address}, json://{failing_server.address}/a-secret-path"
        )
        deliver_outbox()
        report = deployment.run_command("doctor")
        assert "1 notification unsent. Target 2 of BOT0_NOTIFY (json) could not be reached" in report
        assert "a-secret-path" not in report
        deployment.run_sql("UPDATE ctx0_notifications SET next_attempt_at = now()")
        deliver_outbox()
        assert list_messages(failing_server) == list_messages(server) * 2
    [(title, body)] = list_messages(server)
    assert title == "watch is paused after 5 failed polls"
    assert "`bot0 resume watch`" in body
    assert "unsent" not in deployment.run_command("doctor")


def test_consecutive_failures_are_notified_once(deployment, server):
    deployment.write_env(BOT0_NOTIFY=f"json://{server.address}")
    first, *_ = enqueue_events(store_trigger(response_command="exit 3"), 1, 2, 3)
    process_events()
    deliver_outbox()
    body = f"The command ended with exit code 3.\nRun `bot0 replay {first}` to try again."
    assert list_messages(server) == [("watch: a response failed", body)]


def test_test_and_doctor_commands_send_to_the_targets(deployment, server):
    deployment.write_env(BOT0_NOTIFY=f"json://{server.address}")
    store_trigger(notify=True)
    assert "Notified 1 target." in deployment.run_command("test", "watch")
    assert "took a message" in deployment.run_command("doctor", "--notify")
    assert [title for title, _ in list_messages(server)] == ["watch (test): test", "bot0 doctor"]
    deployment.write_env(BOT0_NOTIFY="nonsense://x")
    assert "is not an Apprise URL" in deployment.get_error("doctor")
