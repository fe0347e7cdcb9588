import json
from dataclasses import replace
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.db.polls import PollCandidate
from bot0_dagster.sources.polling.engine.admission import CAPACITIES, select_admitted_ids

QUICK = CAPACITIES[False, "quick"]
TIMED_OUT = CAPACITIES[False, "timed out"]
HEALTHY = PollCandidate(
    id=UUID(int=10**9),
    daemon_id=UUID(int=0),
    is_running=False,
    due_in_seconds=0,
    interval_seconds=5,
    failure_count=0,
    detector_json=None,
    script_digest="healthy",
    last_duration_ms=50,
    last_error_class=None,
)


def build_candidates(due_count, running_count=0, **fields):
    fields = {"script_digest": "hanging"} | fields
    return [
        replace(HEALTHY, id=UUID(int=index), is_running=index < running_count, **fields)
        for index in range(due_count + running_count)
    ]


def build_detector_json(kind, url):
    return json.dumps({"kind": kind, "url": [url]})


@given(st.integers(0, 600), st.integers(1, 300), st.sampled_from([None, "timeout"]), st.integers(1, 3600))
def test_a_healthy_trigger_is_admitted_beside_a_hanging_source(due_count, running_count, error, interval):
    hanging = build_candidates(due_count, running_count, last_error_class=error, interval_seconds=interval)
    assert HEALTHY.id in select_admitted_ids([*hanging, HEALTHY], 6)


def test_the_detectors_of_one_host_are_one_source():
    hanging = [
        replace(candidate, detector_json=build_detector_json("page", f"https://slow.example/{index}"))
        for index, candidate in enumerate(build_candidates(500, 300, due_in_seconds=-60))
    ]
    healthy = replace(HEALTHY, detector_json=build_detector_json("page", "https://example.com/"))
    assert healthy.id in select_admitted_ids([*hanging, healthy], 6)


def test_a_frequent_trigger_is_admitted_before_a_burst_of_its_own_source():
    burst = build_candidates(1000, script_digest=HEALTHY.script_digest, interval_seconds=3600)
    assert HEALTHY.id in select_admitted_ids([*burst, HEALTHY], 6)


@pytest.mark.parametrize(
    ("running_count", "fields", "expected_count"),
    [
        (0, {}, QUICK.max_running),
        (20, {}, QUICK.max_running - 20),
        (QUICK.max_running, {}, QUICK.min_admitted),
        (0, {"last_error_class": "timeout"}, TIMED_OUT.max_running),
        (0, {"last_error_class": "transient", "last_duration_ms": 10_000}, TIMED_OUT.max_running),
        (0, {"detector_json": build_detector_json("browser", "https://example.com")}, 8),
        (0, {"detector_json": build_detector_json("visual", "https://example.com")}, 8),
        (0, {"detector_json": build_detector_json("visual", "https://example.com/a.png")}, QUICK.max_running),
        (0, {"detector_json": '{"kind": "uninstalled"}'}, QUICK.max_running),
    ],
)
def test_each_pool_admits_a_bounded_number(running_count, fields, expected_count):
    assert len(select_admitted_ids(build_candidates(1000, running_count, **fields), 6)) == expected_count


def test_each_daemon_has_its_own_pools():
    fields = {"daemon_id": UUID(int=1), "script_digest": HEALTHY.script_digest, "due_in_seconds": -60}
    assert HEALTHY.id in select_admitted_ids([*build_candidates(1000, 300, **fields), HEALTHY], 6)
