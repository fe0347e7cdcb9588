"""Attempts that run in the caller's process while the user waits. They do not require `bot0 up`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.db import approvals, attempts, claims, daemons, database, event_samples, tool_calls
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import attempt_pool, attempt_runner, outcome_reports
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.attempt import Attempt
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, Claim, NewEvent, Origin
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.models.tool_call import SimulatedCall
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.notifications import sender
from bot0_dagster.services.approvals import approve_request, deny_request
from bot0_dagster.services.daemons import require_local_daemon
from bot0_dagster.services.sample_events import build_sample
from bot0_dagster.services.triggers import find_trigger

# Prompts the user, and returns whether the request is approved, with the answer or the reason for a denial.
DecisionCallback = Callable[[Approval], tuple[bool, str | None]]

_SLOT_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class RunResult(Attempt):
    """The last attempt of a manual run."""

    targets_notified: int
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class SimulationResult(RunResult):
    """The last attempt of a test, with the tool calls that were not executed."""

    simulated_calls: list[SimulatedCall]


def run_test(
    principal: Principal,
    name: str,
    *,
    event_id: str | None = None,
    payload: Json = None,
    event_type: str | None = None,
    is_live: bool = False,
    decide: DecisionCallback | None = None,
) -> SimulationResult:
    """Run the response once, on a sample. Unless `is_live`, tools with side effects are simulated."""
    trigger = find_trigger(principal, name)
    sample = build_sample(principal, trigger, event_id, payload, event_type)

    def mark_test(claim: Claim) -> Claim:
        event_samples.mark_test(claim.id, sample.origin, is_simulated=not is_live)
        return replace(claim, sample_origin=sample.origin, is_simulated=not is_live)

    claim = _insert_and_claim(trigger, sample.event, "test", mark_test)
    result = _run_attempts(principal, claim, AttemptResult(), decide)
    result = replace(result, warnings=[*sample.warnings, *result.warnings])
    return SimulationResult(**vars(result), simulated_calls=tool_calls.list_simulated_calls(claim.id))


def run_trigger(
    principal: Principal,
    name: str,
    arguments: Sequence[str],
    on_text: Callable[[str], None] | None = None,
    decide: DecisionCallback | None = None,
) -> RunResult:
    """Run the trigger `name` on a manual event. Without `decide`, an approval request is left pending."""
    trigger = find_trigger(principal, name)
    event = NewEvent("manual", Scrubber().scrub({"arguments": list(arguments)}))
    return run_event_inline(principal, trigger, event, "manual", AttemptResult(on_text=on_text), decide)


def run_event_inline(
    principal: Principal,
    trigger: Trigger,
    event: NewEvent,
    origin: Origin,
    template: AttemptResult,
    decide: DecisionCallback | None,
) -> RunResult:
    """Store `event` and process it. Each attempt gets the tools and the callback of `template`."""
    return _run_attempts(principal, _insert_and_claim(trigger, event, origin), template, decide)


def _insert_and_claim(
    trigger: Trigger, event: NewEvent, origin: Origin, prepare: Callable[[Claim], Claim] = lambda claim: claim
) -> Claim:
    """The event bypasses the queue and a pause, but not the trigger's concurrency limit."""
    require_local_daemon(trigger)
    deadline = time.monotonic() + _SLOT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with claims.lock_claims(trigger.target_daemon_id):
            if claims.has_concurrency_slot(trigger.id):
                return prepare(claims.insert_and_claim_event(trigger.id, event, origin))
        attempt_runner.recover_abandoned_claims()
        time.sleep(0.05)
    raise Bot0Error(f"{trigger.name} is busy with other events. Try again later, or pause it first.")


def _run_attempts(
    principal: Principal, claim: Claim, template: AttemptResult, decide: DecisionCallback | None
) -> RunResult:
    """Run an attempt, and another after each set of approval requests that `decide` resolves."""
    while True:
        # Unconfined, as on a worker, so that the overall budget includes every user's spend.
        with database.confine(OPERATOR):
            result = AttemptResult(on_text=template.on_text, extra_tools=template.extra_tools)
            outcome = attempt_pool.run_claim_blocking(claim, result)
        if not (decide and outcome and outcome.transition.status == "waiting"):
            return _report_outcome(claim, outcome)
        claim = _decide_and_claim(principal, claim.id, decide)


def _decide_and_claim(principal: Principal, event_id: UUID, decide: DecisionCallback) -> Claim:
    requests = [request for request in approvals.list_pending(principal) if request.event_id == event_id]
    decisions = {str(request.id): decide(request) for request in requests}
    # One transaction, so that no daemon claims the event between the decisions and this claim.
    with database.transaction():
        for request_id, (is_approved, text) in decisions.items():
            if is_approved:
                approve_request(principal, request_id, answer=text)
            else:
                deny_request(principal, request_id, text)
        return claims.claim_event(daemons.get_local_daemon().id, event_id)


def _report_outcome(claim: Claim, outcome: AttemptOutcome | None) -> RunResult:
    """Send the notification of a completed attempt, and return the stored attempt."""
    notified: set[str] = set()
    warnings = list(outcome.result.warnings) if outcome else []
    if claim.config.notify and outcome and outcome.transition.status == "completed":
        warnings += sender.send_to_targets(claim.user_id, *outcome_reports.render_result(outcome), notified)
    attempt = attempts.get_attempt(claim.session_id)
    return RunResult(**vars(attempt), targets_notified=len(notified), warnings=warnings)
