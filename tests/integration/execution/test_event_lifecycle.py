"""Random sequences of queue operations, compared with a model of the event statuses."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bot0_dagster.db import claims, daemons, database, events
from bot0_dagster.execution import attempt_runner
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, StatusTransition
from bot0_dagster.services import triggers
from tests.support.in_process import enqueue_events, store_trigger

MACHINE_SETTINGS = settings(max_examples=25, stateful_step_count=25)
CONCURRENCY = 2


def test_event_statuses_match_the_model_after_any_operations(deployment):
    class EventQueueMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            database.execute("DELETE FROM ctx0_triggers")
            self.trigger = store_trigger(concurrency=CONCURRENCY, max_attempts=100)
            self.statuses, self.holders, self.claims, self.paused = {}, {}, [], False

        def filter_by_status(self, *statuses):
            return [event for event, status in self.statuses.items() if status in statuses]

        def mark_pending(self, ids):
            self.statuses |= dict.fromkeys(ids, "pending")

        @rule()
        def insert_event(self):
            self.mark_pending(enqueue_events(self.trigger, "an item"))

        @rule()
        def claim_events(self):
            free_slots = 0 if self.paused else CONCURRENCY - len(self.filter_by_status("running"))
            claimed = claims.claim_events(daemons.get_local_daemon().id, None, [], 10)
            assert [claim.id for claim in claimed] == self.filter_by_status("pending")[:free_slots]
            self.claims += claimed
            self.holders |= {claim.id: claim for claim in claimed}
            self.statuses |= {claim.id: "running" for claim in claimed}

        @precondition(lambda self: self.claims)
        @rule(data=st.data(), status=st.sampled_from(["completed", "failed", "pending"]))
        def commit_any_claim(self, data, status):
            claim = self.claims[data.draw(st.integers(0, len(self.claims) - 1))]
            is_valid = self.statuses[claim.id] == "running" and self.holders[claim.id] is claim
            assert bool(claims.renew_leases([claim])) == is_valid
            assert (
                attempt_runner.commit_outcome(
                    AttemptOutcome(claim, StatusTransition(status, "a reason"), AttemptResult())
                )
                == is_valid
            )
            self.statuses |= {claim.id: status} if is_valid else {}

        @rule()
        def expire_leases(self):
            database.execute("UPDATE ctx0_trigger_events SET lease_expires_at = now() - interval '1 s'")
            attempt_runner.recover_abandoned_claims()
            database.execute("UPDATE ctx0_trigger_events SET available_at = now()")
            self.mark_pending(self.filter_by_status("running"))

        @precondition(lambda self: self.statuses)
        @rule(data=st.data(), replay=st.booleans())
        def replay_or_cancel(self, data, replay):
            event = list(self.statuses)[data.draw(st.integers(0, len(self.statuses) - 1))]
            if replay:
                events.replay_events([event], from_start=False)
                self.mark_pending({event} & {*self.filter_by_status("failed", "cancelled")})
            else:
                events.cancel_events([event])
                self.statuses |= dict.fromkeys(
                    {event} & {*self.filter_by_status("pending", "running")}, "cancelled"
                )

        @rule()
        def toggle_pause(self):
            self.paused = not self.paused
            (triggers.pause_trigger if self.paused else triggers.resume_trigger)(self.trigger.id)

        @invariant()
        def check_rows(self):
            events.sync_pause_holds()
            query = "SELECT id FROM ctx0_trigger_events WHERE (status = 'held') = (hold_reason IS NULL)"
            assert database.fetch_column(query) == []
            overrides = {"pending": "held"} if self.paused else {}
            actual = {row.id: row.status for row in events.list_events(self.trigger.id, None)}
            assert actual == {event: overrides.get(status, status) for event, status in self.statuses.items()}
            query = "SELECT event_id FROM ctx0_sessions WHERE status = 'running' AND trigger_id = %(id)s"
            assert Counter(database.fetch_column(query, id=self.trigger.id)) == Counter(
                self.filter_by_status("running")
            )

    run_state_machine_as_test(EventQueueMachine, settings=MACHINE_SETTINGS)
