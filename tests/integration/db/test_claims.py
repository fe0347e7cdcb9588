"""The claim query enforces order, pause, daemon, concurrency and rate."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot0_dagster.db import claims, daemons, database
from bot0_dagster.execution import holds
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.event_queue import claim_events
from tests.support.in_process import enqueue_events, process_events, store_trigger

pytestmark = pytest.mark.usefixtures("deployment")


def test_concurrency_limits_the_running_attempts(deployment):
    barrier = "touch source/at-$$; until [ $(ls source | grep -c at-) -ge 3 ]; do sleep 0.02; done"
    enqueue_events(store_trigger(response_command=barrier, concurrency=3), *range(3))
    assert len(process_events()) == 3
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), *range(10))
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(lambda _: len(claim_events()), range(4))) == 3


def test_claim_takes_preferred_events_first_and_then_round_robin():
    enqueue_events(store_trigger("busy", concurrency=10), *range(10))
    enqueue_events(store_trigger("quiet"), "q")
    preferred_ids = enqueue_events(store_trigger("named"), "n")
    assert [claim.payload for claim in claim_events(1, preferred_ids)] == ["n"]
    assert [claim.payload for claim in claim_events(3)] == [0, 1, "q"]


def test_preferred_event_does_not_bypass_order_pause_or_daemon(deployment):
    trigger = store_trigger()
    first, second = enqueue_events(trigger, 1, 2)
    triggers.pause_trigger(trigger.id)
    assert [(event["status"], event["reason"]) for event in deployment.list_events("watch")] == [
        ("held", "paused")
    ] * 2
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'pending'")
    assert claim_events(preferred_ids=[first]) == []
    holds.release_holds()
    triggers.resume_trigger(trigger.id)
    assert claims.claim_events(trigger.user_id, "another daemon's run", [first], 10) == []
    assert [claim.id for claim in claim_events(preferred_ids=[second])] == [first]


def test_unclaimed_event_is_offered_again_after_a_delay(deployment):
    ids = enqueue_events(store_trigger(), 1, 2)
    assert claims.offer_events(daemons.get_local_daemon().id, 10) == ids[:1]
    assert claims.offer_events(daemons.get_local_daemon().id, 10) == []
    deployment.run_sql("UPDATE ctx0_trigger_events SET offered_at = offered_at - interval '1 minute'")
    assert claims.offer_events(daemons.get_local_daemon().id, 10) == ids[:1]


def test_rate_limit_delays_only_its_own_trigger(deployment):
    enqueue_events(store_trigger(rate_count=2, rate_seconds=60, concurrency=5), *range(5))
    enqueue_events(store_trigger("other"), *range(3))
    assert len(process_events()) == 5
    assert deployment.list_statuses("watch") == ["completed"] * 2 + ["pending"] * 3
    deployment.run_sql("UPDATE ctx0_sessions SET started_at = started_at - interval '61 s'")
    assert [outcome.claim.payload for outcome in process_events()] in ([2, 3], [3, 2])


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=8), st.integers(1, 3))
def test_only_deferred_events_release_their_slots(deployment, events, concurrency):
    deployment.run_sql("DELETE FROM ctx0_triggers")
    event_ids = enqueue_events(store_trigger(concurrency=concurrency), *range(len(events)))
    deployment.run_sql("UPDATE ctx0_trigger_events SET available_at = now()")
    for event_id, (attempt_count, is_due) in zip(event_ids, events, strict=True):
        query = "UPDATE ctx0_trigger_events SET attempts = %s, available_at = available_at + %s WHERE id = %s"
        deployment.run_sql(query, attempt_count, "0 h" if is_due else "1 h", event_id)
    candidates = [
        (index, is_due) for index, (attempt_count, is_due) in enumerate(events) if attempt_count < 3 or is_due
    ]
    claimed = claims.claim_events(daemons.get_local_daemon().id, "a-run", [], 100)
    assert [claim.payload for claim in claimed] == [
        index for index, is_due in candidates[:concurrency] if is_due
    ]


@pytest.mark.parametrize("has_current_statistics", [False, True])
def test_claim_reads_few_rows_of_a_long_queue(deployment, has_current_statistics):
    trigger = store_trigger()
    enqueue_events(trigger, *range(3000))
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'completed'")
    deployment.run_sql("ANALYZE ctx0_trigger_events")
    enqueue_events(trigger, *range(3000, 15_000))
    deployment.run_sql(
        """UPDATE ctx0_trigger_events SET attempts = 3, available_at = now() + interval '1 h',
               status = CASE WHEN payload::text::int < 5000 THEN 'completed' ELSE status END
           WHERE payload::text::int < 10000"""
    )
    deployment.run_sql(f"VACUUM (ANALYZE {has_current_statistics}) ctx0_trigger_events")
    count_reads = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                     WHERE relname = 'ctx0_trigger_events'"""
    with database.transaction():
        reads_before = database.fetch_value(count_reads)
        [claim] = claims.claim_events(daemons.get_local_daemon().id, "a-run", [], 100)
        read_count = database.fetch_value(count_reads) - reads_before
    assert claim.payload == 10_000
    assert read_count < 30
