from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.cron import MAX_MISSED_SLOTS, CatchUpPlan, Cron, MissedSlots, resolve_timezone

parse_time = datetime.fromisoformat


def list_slots(expression, zone, after, slot_count):
    slots = islice(Cron(expression, zone).iterate_slots(parse_time(after)), slot_count)
    return [f"{slot:%Y-%m-%dT%H:%M}Z" for slot in slots]


def test_a_daily_job_in_the_skipped_hour_runs_once_when_it_ends():
    assert list_slots("30 2 * * *", "America/New_York", "2027-03-13T12:00Z", 2) == [
        "2027-03-14T07:00Z",
        "2027-03-15T06:30Z",
    ]


def test_a_daily_job_in_the_repeated_hour_runs_once():
    assert list_slots("30 1 * * *", "America/New_York", "2027-11-06T12:00Z", 2) == [
        "2027-11-07T05:30Z",
        "2027-11-08T06:30Z",
    ]
    assert list_slots("30 1 * * *", "America/New_York", "2027-11-07T06:10Z", 1) == ["2027-11-08T06:30Z"]


def test_a_frequent_job_runs_through_the_repeated_hour():
    slots = Cron("*/15 * * * *", "Europe/London").iterate_slots(parse_time("2027-10-30T23:59Z"))
    assert list(takewhile(lambda slot: slot < parse_time("2027-10-31T02:00Z"), slots)) == [
        parse_time("2027-10-31T00:00Z") + timedelta(minutes=15 * step) for step in range(8)
    ]


def test_a_job_that_runs_only_in_the_repeated_hour_keeps_its_second_pass():
    assert list_slots("*/30 1 * * *", "America/New_York", "2027-11-07T05:40Z", 3) == [
        "2027-11-07T06:00Z",
        "2027-11-07T06:30Z",
        "2027-11-08T06:00Z",
    ]


def test_a_midnight_job_runs_on_a_day_that_has_no_midnight():
    assert list_slots("@daily", "America/Santiago", "2027-09-04T12:00Z", 2) == [
        "2027-09-05T04:00Z",
        "2027-09-06T03:00Z",
    ]


def test_a_morning_job_keeps_its_local_hour():
    assert list_slots("0 9 * * *", "America/Toronto", "2027-03-13T00:00Z", 2) == [
        "2027-03-13T14:00Z",
        "2027-03-14T13:00Z",
    ]


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 9 * * 0", [3]),
        ("0 9 * * 7", [3]),
        ("0 9 * * 1", [4]),
        ("0 9 * * 1-5", [4, 5, 6, 7, 8, 11]),
        ("0 9 * JAN Mon", [4]),
        ("0 9 15 * 1", [4, 11, 15, 18]),
    ],
)
def test_weekdays(expression, days):
    assert list_slots(expression, "UTC", "2027-01-02T12:00Z", len(days)) == [
        f"2027-01-{day:02}T09:00Z" for day in days
    ]


def test_the_last_day_of_the_month():
    assert {"2027-02-28T23:59Z", "2028-02-29T23:59Z"} < {
        *list_slots("59 23 L * *", "UTC", "2027-01-02T00:00Z", 14)
    }
    assert list_slots("0 0 L,15 * *", "UTC", "2027-01-02T00:00Z", 2) == [
        "2027-01-15T00:00Z",
        "2027-01-31T00:00Z",
    ]


@pytest.mark.parametrize(
    "expression", ["0 0 30 2 *", "* * * *", "* * * * * *", "61 * * * *", "soon", "R * * * *"]
)
def test_a_bad_expression_is_named_in_the_error(expression):
    with pytest.raises(Bot0Error, match="is not valid") as error:
        list_slots(expression, "UTC", "2027-01-01T00:00Z", 1)
    assert repr(expression) in str(error.value)


def test_zone_names():
    assert resolve_timezone("europe/london") == "Europe/London"
    with pytest.raises(Bot0Error, match="Unknown time zone 'Mars/Base'"):
        resolve_timezone("Mars/Base")


CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/London", "2027-03-28T01:00Z"),
    ("Europe/London", "2027-10-31T01:00Z"),
    ("Australia/Sydney", "2027-04-03T16:00Z"),
    ("Asia/Kolkata", "2027-06-01T00:00Z"),
]


@hypothesis_settings(max_examples=400)
@given(
    minute=st.sampled_from(["*", "*/15", "*/7", "0", "30", "10,40", "5-20/5"]),
    hour=st.sampled_from(["*", "*/2", "0", "1", "2", "1-3", "23", "9-9", "01-1/2", "1-11"]),
    day=st.sampled_from(["*", "*", "L", "1,15", "*/2", "7-14"]),
    weekday=st.sampled_from(["*", "*", "0", "7", "1-5", "SAT,SUN", "*/2", "0-0"]),
    change=st.sampled_from(CLOCK_CHANGES),
    offset=st.integers(-300, 120),
)
def test_it_agrees_with_debians_cron(minute, hour, day, weekday, change, offset):
    expression, (zone, change_time) = f"{minute} {hour} {day} * {weekday}", change
    after = parse_time(change_time) + timedelta(minutes=offset)
    oracle = (slot.astimezone(UTC) for slot in CronSim(expression, after.astimezone(ZoneInfo(zone))))
    expected = list(islice((slot for slot in oracle if slot > after), 8))
    assert list(islice(Cron(expression, zone).iterate_slots(after), 8)) == expected


@pytest.mark.parametrize("policy", ["latest", "skip", "all"])
def test_a_slot_within_the_grace_period_runs_once(policy):
    due_at, now = parse_time("2027-01-04T09:00Z"), parse_time("2027-01-04T09:02Z")
    plan = Cron("0 9 * * *", "UTC").plan_catch_up(due_at, now, policy)
    assert plan == CatchUpPlan(due_at, None, parse_time("2027-01-05T09:00Z"))


@pytest.mark.parametrize(
    ("policy", "slot", "last_missed", "missed_count", "next_run_at"),
    [
        ("latest", "2027-01-04T00:00Z", "2027-01-03T23:00Z", 72, "2027-01-04T01:00Z"),
        ("skip", None, "2027-01-04T00:00Z", 73, "2027-01-04T01:00Z"),
        ("all", "2027-01-01T00:00Z", None, 0, "2027-01-01T01:00Z"),
    ],
)
def test_missed_slots_follow_the_policy(policy, slot, last_missed, missed_count, next_run_at):
    due_at, now = parse_time("2027-01-01T00:00Z"), parse_time("2027-01-04T00:30Z")
    gap = last_missed and MissedSlots(due_at, parse_time(last_missed), missed_count)
    expected = CatchUpPlan(slot and parse_time(slot), gap, parse_time(next_run_at))
    assert Cron("@hourly", "UTC").plan_catch_up(due_at, now, policy) == expected


def test_the_latest_slot_is_polled_after_years_of_missed_slots():
    due_at, now = parse_time("2020-01-01T00:00Z"), parse_time("2027-01-04T09:00:30Z")
    plan = Cron("* * * * *", "UTC").plan_catch_up(due_at, now, "latest")
    assert plan.slot == parse_time("2027-01-04T09:00Z")
    assert plan.gap.count == MAX_MISSED_SLOTS
    assert plan.gap.last == parse_time("2027-01-04T08:59Z")
