"""Option declarations, and the conversion of their values from and to text."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import FieldError
from bot0_dagster.models import syntax
from bot0_dagster.sources import registry

DECLARATIONS = {item.flag: item for item in registry.list_declarations()}


@pytest.mark.parametrize(
    ("flag", "value", "expected"),
    [
        ("--max-time", "2m", {"max_session_seconds": 120}),
        ("--max-time", 90, {"max_session_seconds": 90}),
        ("--timeout", "1.5", {"timeout_seconds": 1.5}),
        ("--expect-within", "", {"expect_within_seconds": 0}),
        ("--budget", " $1.50", {"budget_usd": "1.50"}),
        ("--budget", "", {"budget_usd": ""}),
        ("--rate-limit", "3/15m", {"rate_count": 3, "rate_seconds": 900}),
        ("--rate-limit", "", {"rate_count": 0}),
        ("--missed", "Skip", {"missed": "skip"}),
        ("--allow-host", "a.example", {"allow_hosts": ["a.example"]}),
        ("--allow-host", [""], {"allow_hosts": []}),
        ("--input", ["a=b=c"], {"inputs": {"a": "b=c"}}),
        ("--secret", ["TOKEN"], {"secret_inputs": {"TOKEN": "TOKEN"}}),
        ("--config", '{"a": 1}', {"composio_config": {"a": 1}}),
        ("--path", ["out/", "/srv"], {"paths": ["/base/out/", "/srv"]}),
        ("--visual", "a.png", {"detector": {"url": ["/base/a.png"]}}),
        ("--visual", "screen", {"detector": {"url": ["screen"]}}),
    ],
)
def test_an_input_is_parsed_to_fields(flag, value, expected):
    assert DECLARATIONS[flag].parse_input(value, Path("/base")) == expected


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--max-time", "30", "'30' is not a"),
        ("--max-time", "1.5s", "whole number of seconds"),
        ("--rate-limit", "10", "N/TIME"),
        ("--input", ["a"], "Write --input KEY=VALUE"),
        ("--input", ["a=1", "A=2"], "given more than once"),
        ("--config", "{a}", "not valid JSON"),
    ],
)
def test_an_invalid_input_names_its_field(flag, value, cause):
    with pytest.raises(FieldError, match=cause) as error:
        DECLARATIONS[flag].parse_input(value)
    assert error.value.field == DECLARATIONS[flag].name


def test_a_script_is_read_from_the_base_directory(tmp_path):
    (tmp_path / "a.sh").write_text("true\n")
    fields = DECLARATIONS["--script"].parse_input("a.sh", tmp_path)
    assert fields == {"detection_script": "true\n", "script_name": "a.sh"}


@given(st.integers(0, 10**6), st.integers(1, 10**7))
def test_a_formatted_rate_parses_to_the_same_fields(count, seconds):
    declaration, fields = DECLARATIONS["--rate-limit"], {"rate_count": count, "rate_seconds": seconds}
    assert declaration.parse_input(declaration.format_file_value(fields)) == fields


@given(st.floats(0, 86400))
def test_a_formatted_duration_parses_to_the_same_value(seconds):
    declaration, fields = DECLARATIONS["--debounce"], {"debounce_seconds": seconds}
    assert declaration.parse_input(declaration.format_file_value(fields)) == fields


@given(st.integers(0, 86_400_000))
def test_a_duration_keeps_its_milliseconds_as_text(milliseconds):
    assert syntax.DURATION.parse(syntax.DURATION.format(milliseconds / 1000)) == milliseconds / 1000


def test_help_shows_the_default_as_it_is_typed():
    assert DECLARATIONS["--max-time"].describe().endswith(" Default: 15m.")


@pytest.mark.parametrize("kind", registry.list_kinds())
@pytest.mark.parametrize("spelling", ["flag", "key"])
def test_no_two_options_of_a_kind_have_one_spelling(kind, spelling):
    spellings = [getattr(item, spelling) for item in registry.list_declarations(kind) if not item.set_by]
    assert len(spellings) == len(set(spellings))
