"""The claim loop of a run."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot0_dagster.execution import consumer
from tests.support.deployment import HANGING, is_alive
from tests.support.event_queue import claim_events, wait_for_command_pid
from tests.support.in_process import enqueue_events, process_events, start_run, store_trigger


def test_concurrent_runs_process_a_queue_serially_and_in_order(deployment):
    enqueue_events(
        store_trigger(response_command="mkdir source/lock && cat >> source/items && rmdir source/lock"),
        *range(30),
    )
    with ThreadPoolExecutor(3) as threads:
        outcomes = [outcome for run in threads.map(lambda _: process_events(), range(3)) for outcome in run]
    assert {outcome.transition.status for outcome in outcomes} == {"completed"}
    assert [
        json.loads(line)["payload"] for line in (deployment.source / "items").read_text().splitlines()
    ] == [*range(30)]


@pytest.mark.parametrize("transition", [consumer.CANCELLED, consumer.RELEASED])
def test_stopping_a_run_kills_its_command(deployment, transition):
    enqueue_events(store_trigger(response_command=HANGING, max_attempts=1), 1, 2)
    event_consumer, future = start_run()
    pid = wait_for_command_pid(deployment)
    event_consumer.stop(transition)
    future.result(10)
    assert not is_alive(pid)
    assert deployment.list_statuses("watch") == [transition.status, "pending"]
    assert claim_events()[0].counted_attempts == 1


def test_long_queue_does_not_starve_another_trigger(deployment):
    enqueue_events(store_trigger("busy", notify=True, concurrency=200), *range(1000))
    enqueue_events(store_trigger("quiet", notify=True), "q")
    assert [outcome.claim.payload for outcome in process_events()].index("q") < 200
