"""The allow-list of edits that a model applies without confirmation. Any option not listed here needs it.

None of these edits adds a permission, loses or delays an event, or suppresses a notification.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

from bot0_dagster.models.trigger import Definition
from bot0_dagster.sources.polling.options import PolledSource

type _Rule = Callable[[Definition, Definition], bool]

_MIN_POLL_INTERVAL = timedelta(minutes=1)
_SAMPLED_SLOTS = 100


def _is_poll_rate_preserved(old: Definition, new: Definition) -> bool:
    if not (max_interval := new.cron.compute_max_interval()):
        return False
    now = datetime.now(UTC)
    old_intervals, new_intervals = (
        [later - earlier for earlier, later in pairwise(islice(cron.iterate_slots(now), _SAMPLED_SLOTS))]
        for cron in (old.cron, new.cron)
    )
    return max_interval <= min(old_intervals) and min(new_intervals) >= _MIN_POLL_INTERVAL


def _is_timeout_raised(old: Definition, new: Definition) -> bool:
    return new.get_source(PolledSource).timeout_seconds > old.get_source(PolledSource).timeout_seconds


def _is_silence_alert_earlier(old: Definition, new: Definition) -> bool:
    """An `expect_within_seconds` of 0 turns the alert off."""
    return not old.expect_within_seconds or 0 < new.expect_within_seconds < old.expect_within_seconds


_COMMON_RULES: dict[str, _Rule] = {
    "description": lambda _old, _new: True,
    "notify": lambda _old, new: new.notify,
    "expect_within_seconds": _is_silence_alert_earlier,
}
# The cron of any other source is not listed, since each slot of a schedule trigger runs its response.
_POLLED_RULES: dict[str, _Rule] = {
    "auto_resume": lambda _old, new: new.get_source(PolledSource).auto_resume,
    "timeout_seconds": _is_timeout_raised,
    "cron_expression": _is_poll_rate_preserved,
}


def is_harmless_edit(old: Definition, new: Definition) -> bool:
    rules = _COMMON_RULES | (_POLLED_RULES if old.is_polled and new.is_polled else {})
    return all(name in rules and rules[name](old, new) for name in new.list_changed_fields(old))
