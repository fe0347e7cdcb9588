"""Takes over the triggers of an offline daemon, and takes back this daemon's own."""

from collections import Counter

from bot0_dagster.common.text import format_count
from bot0_dagster.db import failover_offers, outbox, triggers
from bot0_dagster.db.failover_offers import FailoverOffer
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services.failover_blockers import get_failover_blocker, has_requirements


def take_over_triggers() -> None:
    if not (offers := {offer.trigger_id: offer for offer in failover_offers.list_offers()}):
        return
    moved_counts: Counter[tuple[str, bool]] = Counter()
    for trigger in triggers.get_triggers(list(offers)):
        offer = offers[trigger.id]
        if _can_take_over(trigger, offer) and failover_offers.take_over_trigger(trigger.id, offer.host_id):
            moved_counts[offer.host_name, offer.is_failback] += 1
    for (host_name, is_failback), trigger_count in moved_counts.items():
        _send_alert(host_name, is_failback, trigger_count)


def _can_take_over(trigger: Trigger, offer: FailoverOffer) -> bool:
    if offer.is_failback:
        return True
    is_blocked = get_failover_blocker(trigger, offer.host_workspace)
    return not is_blocked and has_requirements(trigger, offer.home_model)


def _send_alert(host_name: str, is_failback: bool, trigger_count: int) -> None:
    title = "A daemon is back" if is_failback else f"The daemon {host_name} is offline"
    direction = "back from" if is_failback else "away from"
    summary = f"{format_count(trigger_count, 'trigger')} moved {direction} {host_name}."
    outbox.add_notification(None, "alert", title, f"{summary} `bot0 network` shows where they run.")
