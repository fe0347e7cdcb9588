"""A formatted duration parses to the same value."""

from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.common import durations


@given(st.integers(1, 10**6 - 1))
def test_formatted_duration_parses_to_the_same_seconds(seconds):
    assert durations.parse_whole_seconds(durations.format_duration(seconds).upper()) == seconds
