import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.common import durations
from bot0_dagster.errors import Bot0Error


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [("500ms", 0.5), ("500 MS", 0.5), ("1.5h", 5400), ("2 hours", 7200), ("5 mins", 300), ("day", 86400)],
)
def test_a_duration_is_parsed(text, expected_seconds):
    assert durations.parse_duration(text) == expected_seconds


@pytest.mark.parametrize(
    "text", ["", "30", "-1s", "1 month", "2ds", "1,5h", "1e3s", "1.2.3s", "9" * 30 + "d"]
)
def test_an_ambiguous_or_malformed_duration_is_an_error(text):
    with pytest.raises(Bot0Error):
        durations.parse_duration(text)


@given(st.integers(0, 10**9))
def test_milliseconds_are_a_thousandth_of_a_second(milliseconds):
    assert durations.parse_duration(f"{milliseconds}ms") == milliseconds / 1000
