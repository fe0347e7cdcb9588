"""Releases held events once the condition that holds them has ended."""

from collections.abc import Callable

from bot0_dagster.agent import budget, circuit_breaker
from bot0_dagster.db import events, triggers
from bot0_dagster.errors import NoModelError
from bot0_dagster.models.event import HoldReason
from bot0_dagster.models.providers import get_response_model
from bot0_dagster.models.trigger import Trigger


def release_holds() -> None:
    """Re-evaluate every hold except `digest`, which its schedule ends, and `loop`, which a replay ends."""
    circuit_breaker.update_holds()
    events.sync_pause_holds()
    _release_if("no model", _has_model)
    _release_if("budget", budget.has_remaining_budget)


def _release_if(reason: HoldReason, can_run: Callable[[Trigger], bool]) -> None:
    for trigger_id in events.list_triggers_with_held_events(reason):
        if (trigger := triggers.get_trigger(trigger_id)) and can_run(trigger):
            events.release_held_events(trigger_id, reason)


def _has_model(trigger: Trigger) -> bool:
    try:
        return not trigger.agent.response_prompt or bool(get_response_model(trigger))
    except NoModelError:
        return False
