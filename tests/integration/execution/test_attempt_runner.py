"""Retries, holds and the recovery of abandoned claims."""

import json
from datetime import timedelta

import pytest

from bot0_dagster.db import claims
from bot0_dagster.execution import attempt_runner, holds
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, StatusTransition
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import events, triggers
from tests.support.event_queue import claim_events
from tests.support.in_process import deploy_script, enqueue_events, process_events, store_trigger


def complete_claim(claimed):
    return attempt_runner.commit_outcome(
        AttemptOutcome(claimed, StatusTransition("completed"), AttemptResult())
    )


def test_attempt_with_an_expired_lease_cannot_complete_the_event(deployment):
    enqueue_events(store_trigger(), 1)
    [stale] = claim_events()
    deployment.run_sql("UPDATE ctx0_trigger_events SET lease_expires_at = now()")
    attempt_runner.recover_abandoned_claims()
    deployment.skip_backoff()
    [fresh] = claim_events()
    assert claims.renew_leases([stale, fresh]) == {fresh.session_id}
    assert not complete_claim(stale)
    assert deployment.list_statuses("watch") == ["running"]
    assert complete_claim(fresh)
    assert deployment.list_statuses("watch") == ["completed"]


def test_event_that_kills_its_worker_ends_failed(deployment):
    enqueue_events(store_trigger(max_attempts=2), 1)
    for expected in ("pending", "failed"):
        assert claim_events()
        attempt_runner.recover_abandoned_claims()
        assert deployment.list_statuses("watch") == ["running"], "its holder is alive"
        deployment.run_sql("UPDATE ctx0_trigger_events SET holder = regexp_replace(holder, ' [0-9.]+', ' 0')")
        attempt_runner.recover_abandoned_claims()
        assert deployment.list_statuses("watch") == [expected]
        deployment.skip_backoff()


def test_transient_model_error_is_retried_with_backoff_and_in_order(deployment, model):
    deployment.write_env(**model.settings)
    model.replies = [(429, {}, {"Retry-After": "600"}), (503, {}, {})]
    enqueue_events(store_trigger(response_prompt="Look."), "first", "second")
    delays = []
    for _ in range(2):
        [outcome] = process_events()
        delays.append(outcome.transition.retry_in)
        assert process_events() == []
        assert deployment.list_statuses("watch") == ["pending", "pending"]
        [row] = deployment.run_sql("SELECT max(available_at) - now() AS wait FROM ctx0_trigger_events")
        assert row["wait"] > timedelta(seconds=delays[-1] / 2)
        deployment.skip_backoff()
    assert delays == [600, pytest.approx(4, 0.25)]
    assert [outcome.claim.payload for outcome in process_events()] == ["first", "second"]
    assert deployment.list_statuses("watch") == ["completed"] * 2
    assert len(model.requests) == 4


def test_event_fails_after_max_attempts(deployment, model):
    deployment.write_env(**model.settings)
    model.replies = [(500, {}, {})] * 2
    enqueue_events(store_trigger(response_prompt="Look.", max_attempts=2), 1)
    process_events()
    deployment.skip_backoff()
    process_events()
    [event] = deployment.list_events("watch")
    assert event["status"] == "failed"
    assert event["reason"].endswith("(2 attempts)")


def test_events_are_held_until_a_model_is_configured(deployment, model):
    enqueue_events(store_trigger(response_prompt="Look.", max_attempts=1), 1, 2)
    process_events()
    holds.release_holds()
    assert [(event["status"], event["reason"]) for event in deployment.list_events("watch")] == [
        ("held", "no model")
    ] * 2
    deployment.write_env(**model.settings)
    holds.release_holds()
    assert [(outcome.claim.payload, outcome.transition.status) for outcome in process_events()] == [
        (1, "completed"),
        (2, "completed"),
    ]


def test_test_command_runs_the_response_without_changing_the_trigger(deployment):
    deployment.add_items("history")
    before = deploy_script()
    assert json.loads(deployment.run_json("test", "watch")["output"])["payload"] == {"item": "history"}
    path = deployment.workspace / "payload.json"
    path.write_bytes('\ufeff{"mine": "é"}\r\n'.encode())
    assert '"payload": {"mine": "é"}' in deployment.run_command("test", "watch", "--payload", path)
    assert triggers.find_trigger(OPERATOR, "watch") == before
    store_trigger("asking", response_prompt="Look.")
    assert "No model is configured" in deployment.get_error("test", "asking")
    assert events.replay_events(OPERATOR, "asking") == 0
