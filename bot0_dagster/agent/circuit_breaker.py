"""Holds events during a provider's outage, and releases them when it ends.

There is a breaker for each provider, URL and key. Its state is kept for each model and daemon, since a quota
or an overload can affect one model, and a network fault one machine. The probe is a held event: a synthetic
request could succeed while real ones still fail, as when the remaining credit covers only a short one.
It rotates among the held events, so that one event that always fails cannot keep the breaker open.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.common.text import to_storable, truncate_end
from bot0_dagster.db import circuit_breakers, daemons, database, outbox, triggers
from bot0_dagster.db.circuit_breakers import Breaker
from bot0_dagster.errors import Bot0Error, NoModelError, OutageCause, ProviderOutageError
from bot0_dagster.models.event import Claim, StatusTransition
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.models.providers import ModelChoice, get_response_model

MAX_RETRY_AFTER_SECONDS = 24 * 3600
# A provider that flaps would otherwise cause a pair of alerts every few seconds.
_REALERT_DELAY_SECONDS = 600
# The reason is copied to every held event.
_MAX_REASON_CHARS = 500

_SUMMARIES: dict[OutageCause, str] = {
    "key": "refused the key",
    "quota": "is out of credit or quota",
    "rejected": "rejects every request",
    "unavailable": "is unavailable",
}
_FIXES: dict[OutageCause, str] = {
    "key": "Put a valid key in .env.",
    "quota": "Add credit, or wait for the quota to reset.",
    "rejected": "Check the model's name and URL.",
    "unavailable": "If the server is yours, check that it runs.",
}


@dataclass(frozen=True, kw_only=True)
class OutageTransition(StatusTransition):
    choice: ModelChoice
    # The error of this attempt, or the open breaker that prevented its request.
    source: ProviderOutageError | Breaker


class OpenBreakerError(Bot0Error):
    """Ends the attempt with `transition`, which holds its event."""

    code = "circuit_breaker_open"
    retryable = True

    def __init__(self, choice: ModelChoice, reason: str, source: ProviderOutageError | Breaker) -> None:
        super().__init__(reason)
        self.transition = OutageTransition(
            "held", reason, counts_as_attempt=False, hold_reason="outage", choice=choice, source=source
        )


class OutOfOrderProbeError(Bot0Error):
    """A probe has closed the breaker ahead of older events. Its reply is discarded, and they run first."""

    code = "out_of_order_probe"
    retryable = True


@dataclass
class BreakerGuard:
    """The state of an attempt's breaker."""

    claim: Claim
    open_breaker: Breaker | None
    # Whether this attempt is a probe that overtook a held event of its trigger.
    is_out_of_order: bool
    has_event_succeeded: bool = False

    @property
    def is_event_suspect(self) -> bool:
        """Whether the breaker has closed since the event failed, so its failure may not be an outage."""
        return self.claim.has_outage_failure and not self.open_breaker and not self.has_event_succeeded

    async def record_success(self) -> None:
        if self.open_breaker:
            await asyncio.to_thread(_close_breaker, self.open_breaker.id, "{model} answers again")
            self.open_breaker = None

    async def record_event_success(self) -> None:
        """Call this once a request with the event's own content has succeeded and has been charged."""
        if self.claim.has_outage_failure and not self.has_event_succeeded:
            # The outage was real, so the later events that failed in it are not suspect either.
            await asyncio.to_thread(circuit_breakers.clear_outage_failures, self.claim.id)
        self.has_event_succeeded = True
        if self.is_out_of_order:
            raise OutOfOrderProbeError("It succeeded as a probe, and runs again after the older events.")


@asynccontextmanager
async def guard_attempt(claim: Claim, choice: ModelChoice) -> AsyncIterator[BreakerGuard]:
    """Raise OpenBreakerError if the block finds an outage, or if the breaker is open.

    A probe and an interactive event enter the block even if the breaker is open.
    """
    breaker, is_out_of_order = None, False
    if claim.is_any_breaker_open:
        breaker = await asyncio.to_thread(circuit_breakers.find_open_breaker, _get_breaker_id(choice))
    if breaker and not claim.is_interactive:
        if not await asyncio.to_thread(circuit_breakers.is_probe, breaker.id, claim.id):
            raise OpenBreakerError(choice, breaker.reason, breaker)
        is_out_of_order = await asyncio.to_thread(circuit_breakers.has_older_held_event, claim.id)
    try:
        yield BreakerGuard(claim, breaker, is_out_of_order)
    except ProviderOutageError as error:
        reason = f"provider outage: {choice} {_SUMMARIES[error.cause]}. {error}"
        raise OpenBreakerError(choice, to_storable(truncate_end(reason, _MAX_REASON_CHARS)), error) from error


def hold_queue(claim: Claim, transition: OutageTransition) -> None:
    """Hold the claim's event and the rest of its queue, in the transaction that applies `transition`."""
    choice, source = transition.choice, transition.source
    if isinstance(source, Breaker):
        breaker = source
    else:
        breaker = circuit_breakers.record_failure(
            _get_breaker_id(choice),
            choice.compute_digest(),
            str(choice),
            source.cause,
            transition.reason or "",
            retry_after=min(source.retry_after or 0, MAX_RETRY_AFTER_SECONDS),
            realert_delay=_REALERT_DELAY_SECONDS if source.cause == "unavailable" else 0,
        )
    has_failed = breaker is not source
    circuit_breakers.hold_event(claim.id, breaker, has_failed=has_failed)
    circuit_breakers.hold_events(claim.trigger_id, breaker, include_probes=has_failed)
    if breaker.is_alert_due:
        title = f"Events are held: {choice} {_SUMMARIES[breaker.cause]}"
        body = f"{breaker.reason}\n{_FIXES[breaker.cause]} Held events continue automatically, in order."
        # The operator owns the key, and may not own the trigger.
        for user_id in {claim.user_id, daemons.get_local_daemon().user_id}:
            outbox.add_notification(None, "alert", title, body, _get_alert_key(breaker.outage_id), user_id)


def update_holds() -> None:
    """Hold new events behind open breakers, release the probes that are due, and release stale holds."""
    for hold in circuit_breakers.list_holds():
        breaker = circuit_breakers.find_open_breaker(hold.breaker_id)
        if breaker and _is_trigger_using(hold.trigger_id, breaker):
            circuit_breakers.hold_events(hold.trigger_id, breaker)
            if hold.is_probe_due:
                circuit_breakers.release_probe(hold)
            continue
        circuit_breakers.release_events(hold.breaker_id, hold.trigger_id)
        if breaker and not circuit_breakers.has_held_events(breaker.id):
            _close_breaker(breaker.id, "they no longer use {model} with that key and URL")


def get_outage_reason(choice: ModelChoice) -> str | None:
    breaker = circuit_breakers.find_open_breaker(_get_breaker_id(choice))
    return breaker.reason if breaker else None


def _get_breaker_id(choice: ModelChoice) -> UUID:
    return choice.compute_digest(choice.name, daemons.get_local_daemon().id)


def _get_alert_key(outage_id: UUID) -> str:
    return f"outage {outage_id}"


def _is_trigger_using(trigger_id: UUID, breaker: Breaker) -> bool:
    if not (trigger := triggers.get_trigger(trigger_id)) or not trigger.agent.response_prompt:
        return False
    try:
        return _get_breaker_id(get_response_model(trigger)) == breaker.id
    except NoModelError:
        # The refused key was removed, and has no replacement yet.
        return True


def _close_breaker(breaker_id: UUID, explanation: str) -> None:
    """Release the breaker's events, and notify the recipients of its alert. `explanation` names `{model}`."""
    with database.confine(OPERATOR), database.transaction():
        if not (outage := circuit_breakers.close_breaker(breaker_id)):
            return
        circuit_breakers.release_events(breaker_id)
        title = f"Held events continue: {explanation.format(model=outage.model)}"
        for user_id in outbox.list_recipients(_get_alert_key(outage.id)):
            outbox.add_notification(
                None, "alert", title, "They run in order. None was lost.", user_id=user_id
            )
