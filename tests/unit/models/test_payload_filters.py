import pytest

from bot0_dagster.models import filters
from bot0_dagster.models.event import NewEvent


@pytest.mark.parametrize(
    "expression", ['a == "opened"', "a == opened", "a == true", "a == 1", "a ==", "nope(a)"]
)
def test_a_filter_that_would_drop_everything_is_refused(expression):
    with pytest.raises(ValueError, match=r"."):
        filters.validate_filter(expression)


@pytest.mark.parametrize(
    "expression", ["a != null", "a == `0`", "a", "b.c == b.d", "b == 'x == y' || a == `0`"]
)
def test_an_ordinary_filter_passes(expression):
    filters.validate_filter(expression)
    assert filters.apply_filter(expression, NewEvent("", {"a": 0}))
