"""The leases of running attempts."""

import pytest

from bot0_dagster.db import database
from bot0_dagster.execution import consumer
from tests.support.deployment import HANGING, is_alive
from tests.support.event_queue import wait_for_command_pid
from tests.support.in_process import enqueue_events, start_run, store_trigger
from tests.support.waiting import wait_until


def test_running_attempt_renews_its_lease(deployment):
    enqueue_events(store_trigger(response_command=HANGING), 1)
    event_consumer, future = start_run()
    wait_for_command_pid(deployment)
    deployment.run_sql("UPDATE ctx0_trigger_events SET lease_expires_at = now() + interval '5 s'")
    wait_until(
        lambda: deployment.run_sql(
            "SELECT 1 FROM ctx0_trigger_events WHERE lease_expires_at > now() + interval '100 s'"
        )
    )
    event_consumer.stop(consumer.CANCELLED)
    future.result(10)


@pytest.mark.parametrize("command", [["cancel", "watch"], ["delete", "watch", "--yes"]])
def test_cancel_and_delete_stop_a_running_attempt(deployment, command):
    enqueue_events(store_trigger(response_command=HANGING), 1, 2)
    _, future = start_run()
    pid = wait_for_command_pid(deployment)
    assert "2 " in deployment.run_command(*command)
    future.result(10)
    assert not is_alive(pid)
    assert [record["status"] for record in deployment.run_json("logs")] == ["cancelled"]


def test_commit_is_retried_after_its_connection_is_terminated(deployment):
    enqueue_events(store_trigger(response_command="echo ran >> source/log", notify=True), 1)
    terminate_blocked = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted"
    with database.connect() as connection, connection.transaction():
        # This blocks the commit of the outcome, which inserts a notification.
        connection.execute("LOCK ctx0_notifications")
        _, future = start_run()
        wait_until(lambda: deployment.run_sql(terminate_blocked))
    future.result(30)
    assert deployment.list_statuses("watch") == ["completed"]
    assert (deployment.source / "log").read_text() == "ran\n"
