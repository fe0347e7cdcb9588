"""The queries that make work available send its signal."""

import pytest

from bot0_dagster.db import approvals, claims, database, events, outbox
from bot0_dagster.execution import attempt_runner
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.principal import OPERATOR
from tests.support.event_queue import claim_events
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


@pytest.fixture
def read_signals(deployment):
    """Return a function that lists the topics signalled since its previous call."""
    with database.connect() as connection:
        connection.execute("LISTEN bot0")

        def read_topics():
            # Signals arrive in commit order, so this one marks the end without a timeout.
            database.execute("NOTIFY bot0, 'end'")
            topics = []
            while "end" not in topics:
                topics += [signal.payload for signal in connection.notifies(stop_after=1)]
            return topics[:-1]

        yield read_topics


@pytest.fixture
def trigger(read_signals):
    stored_trigger = store_trigger()
    read_signals()
    return stored_trigger


def test_inserts_in_one_transaction_send_one_signal(trigger, read_signals):
    with database.transaction():
        enqueue_events(trigger, 1)
        enqueue_events(trigger, 2)
    assert read_signals() == ["events"]


def test_rolled_back_insert_sends_no_signal(trigger, read_signals):
    with pytest.raises(InterruptedError), database.transaction():
        enqueue_events(trigger, 1)
        raise InterruptedError
    assert read_signals() == []


def test_offered_event_sends_no_signal(trigger, read_signals):
    events.insert_events(trigger.id, [NewEvent("item", 1)], offered=True)
    assert read_signals() == []


def test_interactive_event_sends_no_signal(trigger, read_signals):
    claims.insert_and_claim_event(trigger.id, NewEvent("manual", {}), "manual")
    assert read_signals() == []


def test_claim_and_completion_send_no_signal(trigger, read_signals):
    enqueue_events(trigger, 1)
    read_signals()
    assert len(process_events()) == 1
    assert read_signals() == []


def test_cancel_and_replay_send_a_signal(trigger, read_signals):
    event_ids = enqueue_events(trigger, 1)
    read_signals()
    events.cancel_events(event_ids)
    assert read_signals() == ["events"]
    events.replay_events(event_ids, from_start=False)
    assert read_signals() == ["events"]


def test_release_sends_a_signal_only_if_an_event_was_held(trigger, read_signals):
    enqueue_events(trigger, 1)
    events.hold_pending_events(trigger.id, "budget")
    read_signals()
    events.release_held_events(trigger.id, "no model")
    events.sync_pause_holds()
    assert read_signals() == []
    events.release_held_events(trigger.id, "budget")
    assert read_signals() == ["events"]


def test_recovery_of_an_abandoned_claim_sends_a_signal(deployment, trigger, read_signals):
    enqueue_events(trigger, 1)
    claim_events()
    deployment.run_sql("UPDATE ctx0_trigger_events SET lease_expires_at = now()")
    read_signals()
    attempt_runner.recover_abandoned_claims()
    assert read_signals() == ["events"]


def test_decision_sends_a_signal(agent, read_signals):
    agent(create_tool_call("ask_user", question="Continue?"))
    [approval] = approvals.list_pending(OPERATOR)
    read_signals()
    approvals.record_decision(approval, "denied")
    assert read_signals() == ["events"]


def test_notification_sends_a_signal_unless_it_is_a_duplicate(read_signals):
    for _ in range(2):
        outbox.add_notification(None, "alert", "Title", "Body", once="key")
    assert read_signals() == ["notifications"]
