import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from bot0_dagster.common import exact_json

TEXTS = st.text() | st.lists(st.sampled_from(["NaN", "-Infinity", '"', "\\", "\ud800", " "])).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | TEXTS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(TEXTS, children, max_size=3),
    max_leaves=8,
)


@dataclass
class Record:
    created_at: datetime | None
    cost: exact_json.ExactNumber
    secret: str | None = field(default=None, metadata=exact_json.OMIT_IF_NONE)


def reject_constant(name):
    raise ValueError(f"{name} is not valid JSON")


@given(VALUES, st.sampled_from([None, 2]))
def test_strict_output_differs_only_by_quoting_non_finite_numbers(value, indent):
    text = exact_json.dumps_strict(value, indent=indent)
    expected = json.loads(exact_json.dumps(value), parse_constant=str, parse_float=str)
    assert json.loads(text, parse_constant=reject_constant, parse_float=str) == expected


@given(VALUES)
def test_strict_output_is_ascii(value):
    assert exact_json.dumps_strict(value).isascii()


@pytest.mark.parametrize("literal", ["1.5e1", "1.10", "1e400", "9" * 5000, "NaN", "-Infinity"], ids=len)
def test_dumps_preserves_the_text_of_a_number(literal):
    text = f'{{"b": {literal}, "a": 1}}'
    assert exact_json.dumps(exact_json.loads(text)) == text


def test_a_dataclass_becomes_an_object():
    record = Record(datetime(2026, 1, 2, tzinfo=UTC), Decimal("0.10"), "a")
    expected = '{"created_at": "2026-01-02T00:00:00+00:00", "cost": 0.10, "secret": "a"}'
    assert exact_json.dumps(record) == expected


def test_only_a_marked_field_is_omitted_when_none():
    assert exact_json.dumps(Record(None, Decimal(1))) == '{"created_at": null, "cost": 1}'


def test_the_schema_of_an_exact_number_is_a_number():
    assert TypeAdapter(exact_json.ExactNumber).json_schema(mode="serialization") == {"type": "number"}
