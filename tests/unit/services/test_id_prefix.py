from uuid import UUID

import pytest

from bot0_dagster.errors import NotFoundError
from bot0_dagster.services.id_prefix import find_by_id_prefix

IDS = [UUID("abcdef12" + digit * 24) for digit in "0f"]


def find_id(prefix):
    return find_by_id_prefix("event", prefix, lambda low, high: [item for item in IDS if low <= item <= high])


@pytest.mark.parametrize("prefix", ["abcdef12f", "ABCDEF12-F", str(IDS[1])])
def test_a_unique_prefix_selects_its_record(prefix):
    assert find_id(prefix) == IDS[1]


def test_an_ambiguous_prefix_is_an_error():
    with pytest.raises(NotFoundError, match="Several events have an id that starts 'abcdef12'"):
        find_id("abcdef12")


@pytest.mark.parametrize("prefix", ["", "abcdef1", "abcdef13", "not-an-id", "a" * 33])
def test_a_short_unknown_or_malformed_prefix_is_not_found(prefix):
    with pytest.raises(NotFoundError, match="No event has"):
        find_id(prefix)
