"""Replay selects events by their columns, whatever the text of their `reason`."""

import pytest

from bot0_dagster.db import events
from bot0_dagster.execution import attempt_runner, consumer, digest_builder
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, StatusTransition
from tests.support.event_queue import claim_events
from tests.support.in_process import enqueue_events, process_events, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")


def finish_next_event(transition):
    [claim] = claim_events(1)
    attempt_runner.commit_outcome(AttemptOutcome(claim, transition, AttemptResult()))


def test_digest_is_replayed_instead_of_its_entries(deployment):
    trigger = store_trigger(digest="1h")
    enqueue_events(trigger, 1, 2)
    assert events.list_replayable_event_ids(trigger.id, None, include_finished=True) == []
    deployment.run_sql("UPDATE ctx0_trigger_events SET created_at = now() - interval '2 h'")
    digest_builder.enqueue_due_digests()
    [outcome] = process_events()
    deployment.run_sql("UPDATE ctx0_trigger_events SET reason = 'reworded'")
    assert events.list_replayable_event_ids(trigger.id, None, include_finished=True) == [outcome.claim.id]


@pytest.mark.parametrize("reason", ["digest", "handed to digest 01234567", "budget"])
def test_failure_whose_text_resembles_a_hold_is_an_ordinary_failure(deployment, reason):
    trigger = store_trigger()
    first_id, _ = enqueue_events(trigger, 1, 2)
    finish_next_event(StatusTransition("failed", reason))
    assert deployment.list_statuses("watch") == ["failed", "pending"]
    assert events.list_replayable_event_ids(trigger.id, None, include_finished=False) == [first_id]


def test_run_retry_excludes_the_events_that_a_user_cancelled():
    failed_id, terminated_id, cancelled_id = enqueue_events(store_trigger(), 1, 2, 3)
    finish_next_event(StatusTransition("failed", "It failed."))
    finish_next_event(consumer.CANCELLED)
    claim_events(1)
    events.cancel_events([cancelled_id])
    assert set(events.list_failed_event_ids("a-run")) == {failed_id, terminated_id}


def test_replay_resets_a_cancellation_by_a_user():
    event_ids = enqueue_events(store_trigger(), 1)
    events.cancel_events(event_ids)
    events.replay_events(event_ids, from_start=False)
    finish_next_event(consumer.CANCELLED)
    assert events.list_failed_event_ids("a-run") == event_ids
