import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.detectors import strategies

pytestmark = pytest.mark.parametrize("tracker_class", [strategies.SeenIds, strategies.Cursor])


@given(st.lists(st.lists(st.integers(0, 30))))
def test_each_item_is_returned_once_in_any_order(tracker_class, listings):
    state, new_items = {}, []
    for listing in listings:
        tracker = tracker_class(state, id=lambda item: item)
        new_items += tracker.take(listing)
        state = json.loads(json.dumps(tracker.state))
    assert sorted(new_items) == sorted({item for listing in listings for item in listing})


def test_the_state_size_is_bounded(tracker_class):
    state = {}
    for start in range(0, 40_000, 4000):
        tracker = tracker_class(state, id=str)
        assert len(tracker.take(range(max(start - 2000, 0), start + 4000))) == 4000
        state = tracker.state
    assert len(json.dumps(state)) < 300_000
