import pytest

from bot0_dagster.notifications.rendering import summarize_payload


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("text", "text"),
        ({}, "{}"),
        ({"empty": [], "flag": True}, "empty: []\nflag: true"),
        ({"items": [{"a": 1, "b": None}]}, "items:\n  - a: 1\n    b: null"),
    ],
)
def test_payload_is_rendered_as_indented_lines(payload, expected):
    assert summarize_payload(payload) == expected


def test_long_payload_is_truncated_after_40_lines():
    *lines, marker = summarize_payload(list(range(1000))).splitlines()
    assert lines == [f"- {number}" for number in range(40)]
    assert "truncated" in marker
