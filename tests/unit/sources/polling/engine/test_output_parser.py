import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.text import UNSTORABLE
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.engine.output_parser import parse_output

RESULT = {"fired": True, "events": [{"type": "item", "payload": {"n": 1}}], "newState": {"n": 1}}

any_text = st.text(st.one_of(st.characters(), st.sampled_from("\x00\ud800\ufffd\\u0")), max_size=6)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=10,
)


def parse_result(result, secrets=()):
    return parse_output((result if isinstance(result, str) else json.dumps(result)).encode(), secrets)


def parse_event(event, secrets=()):
    return parse_result({"fired": True, "events": [event]}, secrets).events[0]


@pytest.mark.parametrize("indent", [None, 2])
def test_stray_lines_go_to_the_log(indent):
    result = json.dumps(RESULT, indent=indent)
    output = parse_result(f'[loader] ready\n{{"level": "info"}}\n{result}\r\ndone {{\n')
    assert [event.payload for event in output.events] == [{"n": 1}]
    assert output.stray_output == '[loader] ready\n{"level": "info"}\ndone {\n'


def test_a_bom_before_the_result_is_ignored():
    assert parse_result("\ufeff" + json.dumps(RESULT)).state.text == '{"n": 1}'


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (f'{json.dumps(RESULT)}\n{{"fired": false}}', "two results"),
        ("", 'no JSON object with a "fired" field'),
        ('{"fired": true, "events": [', "not valid JSON"),
        ({"newState": {}}, '"fired" field'),
        ({"fired": "yes"}, "true or false"),
        ({"fired": True}, '"events" must be a list'),
        (RESULT | {"fired": False}, '"fired" is false'),
        (RESULT | {"newState": [1]}, "must be a JSON object"),
        ({"fired": False, "new_state": {}}, "'new_state' but no \"newState\""),
        ({"fired": True, "events": [{"title": "x"}]}, "'title', which belongs inside"),
        ({"fired": True, "events": [{"id": [1]}]}, '"id" of event 1'),
        ({"fired": True, "events": [{}] * 10_001}, "over the limit of 10,000"),
        (RESULT | {"newState": {"x": "y" * limits.STATE_BYTES}}, "state limit of 4 MB"),
        ('{"fired": false, "newState": ' + '{"a":' * 200 + "1" + "}" * 201, "limit of 100 levels"),
        ('{"fired": false, "newState": ' + "[" * 100_000, "limit of 100 levels"),
        ('{"oops\n' * 100_000, "lines of output are invalid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_output_that_violates_the_contract_is_rejected_with_the_cause(result, cause):
    with pytest.raises(Bot0Error, match=cause):
        parse_result(result)


def test_numbers_keep_every_digit():
    numbers = f"[12345678901234567890123, 0.1000000000000000000001, 1.50, {'9' * 5000}]"
    [event] = parse_result(f'{{"fired": true, "events": [{{"payload": {numbers}}}]}}').events
    assert exact_json.dumps(event.payload) == numbers
    assert event.note is None


def test_a_non_finite_number_becomes_a_string_and_is_noted():
    event = parse_event({"payload": [float("nan"), 1]})
    assert event.payload == ["NaN", 1]
    assert event.note == "1 number that Postgres cannot store kept as text"


def test_nul_is_replaced_and_noted_but_its_escape_sequence_is_not():
    event = parse_event({"payload": {"a\x00": "b\x00", "a\ufffd": 2, "literal": "\\u0000"}})
    assert list(event.payload.values()) == ["b\ufffd", 2, "\\u0000"]
    assert event.note == "2 characters that Postgres cannot store replaced with U+FFFD"


def test_bytes_that_are_not_utf8_are_replaced_and_noted():
    [event] = parse_output(b'{"fired": true, "events": [{"payload": "caf\xe9"}]}', []).events
    assert event.payload == "caf\ufffd"
    assert event.note.startswith("1 character")


def test_distinct_ids_have_distinct_dedupe_keys():
    ids = ["a\x00", "a\ufffd", "a", "a\\u0000", "1", 1, "x" * 10_000, "x" * 10_001]
    assert len({parse_event({"id": event_id}).dedupe_key for event_id in ids}) == len(ids)


def test_a_secret_is_redacted_in_a_payload():
    assert parse_event({"payload": "?key=top%20secret"}, ["top secret"]).payload == "?key=[secret]"


def test_a_secret_is_rejected_in_the_state():
    with pytest.raises(Bot0Error, match="holds the value of a secret"):
        parse_result({"fired": False, "newState": {"token": "top secret"}}, ["top secret"])


@given(st.dictionaries(any_text, any_json, max_size=4))
def test_any_state_survives_a_round_trip(state):
    expected = json.dumps(json.loads(json.dumps(state)))
    stored = parse_result(f'{{"fired": false, "newState": {expected}}}').state
    assert json.dumps(json.loads(stored.text)) == expected
    assert not UNSTORABLE.search(stored.text + stored.jsonb)


@given(st.dictionaries(any_text, any_json, max_size=4))
def test_any_payload_becomes_storable_and_loses_no_key(payload):
    event = parse_event({"payload": payload})
    assert len(event.payload) == len(json.loads(json.dumps(payload)))
    assert not UNSTORABLE.search(exact_json.dumps(event.payload))
