"""Selects the due polls that may start, so that hanging ones use bounded memory and starve no others."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple
from uuid import UUID

import psutil

from bot0_dagster.common import limits
from bot0_dagster.db import polls
from bot0_dagster.db.polls import PollCandidate
from bot0_dagster.sources import registry
from bot0_dagster.sources.polling.options import DetectorSource

# The outcome of a trigger's last poll.
Latency = Literal["quick", "slow", "timed out"]
# Whether the polls use the browser, and their latency.
Pool = tuple[bool, Latency]

SLOW_POLL_SECONDS = 5
# A detector's process takes about 8 MB, so this many hanging ones take about an eighth of the memory.
_MAX_QUICK_POLLS = min(max(psutil.virtual_memory().total // (64 * limits.MB), 64), 192)


class _Profile(NamedTuple):
    # What the polls depend on: a detector's host, or the digest of a script.
    upstream: str
    uses_browser: bool


@dataclass(frozen=True)
class Capacity:
    max_running: int
    # Admitted by each call even when the pool is full, so that a pool of hanging polls still makes progress.
    min_admitted: int


CAPACITIES: dict[Pool, Capacity] = {
    (False, "quick"): Capacity(_MAX_QUICK_POLLS, 8),
    (False, "slow"): Capacity(32, 4),
    (False, "timed out"): Capacity(32, 1),
    (True, "quick"): Capacity(8, 1),
    (True, "slow"): Capacity(4, 1),
    (True, "timed out"): Capacity(2, 1),
}


def list_admitted_ids(lead_seconds: float = 0) -> set[UUID]:
    """Return the triggers, of every daemon, that are due within `lead_seconds` and may be polled."""
    return select_admitted_ids(polls.list_candidates(lead_seconds), lead_seconds)


def select_admitted_ids(candidates: Sequence[PollCandidate], lead_seconds: float) -> set[UUID]:
    running_counts = Counter(
        _get_profile(candidate).upstream for candidate in candidates if candidate.is_running
    )

    def get_priority(candidate: PollCandidate) -> tuple[int, int, float, UUID]:
        # A delay counts relative to the interval, so a frequent trigger goes first and none starves.
        relative_delay = (lead_seconds + 1 - candidate.due_in_seconds) / max(candidate.interval_seconds, 1)
        return (
            running_counts[_get_profile(candidate).upstream],
            candidate.failure_count,
            -relative_delay,
            candidate.id,
        )

    pools: defaultdict[tuple[UUID, Pool], list[PollCandidate]] = defaultdict(list)
    for candidate in candidates:
        pools[candidate.daemon_id, (_get_profile(candidate).uses_browser, get_latency(candidate))].append(
            candidate
        )
    admitted: set[UUID] = set()
    for (_, pool), members in pools.items():
        due = sorted((member for member in members if not member.is_running), key=get_priority)
        free_slots = CAPACITIES[pool].max_running - (len(members) - len(due))
        admitted.update(member.id for member in due[: max(free_slots, CAPACITIES[pool].min_admitted)])
    return admitted


def get_latency(candidate: PollCandidate) -> Latency:
    is_slow = candidate.last_duration_ms > SLOW_POLL_SECONDS * 1000
    # A connect timeout is classed as transient, so any slow failure counts.
    if candidate.last_error_class == "timeout" or (is_slow and candidate.last_error_class):
        return "timed out"
    return "slow" if is_slow else "quick"


def _get_profile(candidate: PollCandidate) -> _Profile:
    if not candidate.detector_json:
        return _Profile(candidate.script_digest, uses_browser=False)
    return _load_detector_profile(candidate.detector_json)


@lru_cache(maxsize=10_000)
def _load_detector_profile(detector_json: str) -> _Profile:
    fields = {"type": DetectorSource.trigger_type, "detector": json.loads(detector_json)}
    source = registry.load_stored_source(fields)
    if isinstance(source, DetectorSource):
        return _Profile(source.upstream, source.uses_browser)
    return _Profile(source.kind, uses_browser=False)
