import pytest
from starlette.datastructures import ImmutableMultiDict

from bot0_dagster.sources import registry
from bot0_dagster.web.console import form_controls


def parse_form(kind, **values):
    """Submit the form's initial values, with `values` in place of those of the same option."""
    items = [
        (control.name, value)
        for control in form_controls.list_controls(kind)
        for value in values.get(control.declaration.name, control.get_initial_values())
    ]
    return form_controls.parse_form(kind, ImmutableMultiDict(items))


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_each_option_has_one_control(kind):
    layout = form_controls.build_layout(kind)
    sections = [layout.source_controls, layout.response_controls, *layout.folded_controls.values()]
    names = [control.name for controls in sections for control in controls if control.declaration.key]
    assert sorted(names) == sorted(option.key for option in registry.list_declarations(kind) if option.key)


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_an_untouched_form_leaves_each_option_at_its_default(kind):
    fields = parse_form(kind)
    assert [
        option.name
        for option in registry.list_declarations(kind)
        if option.get_value(fields) != option.default
    ] == []


@pytest.mark.parametrize(
    ("kind", "field", "values", "expected"),
    [
        ("manual", "tools", [], False),
        ("manual", "failover", ["no"], False),
        ("manual", "max_session_seconds", ["2m"], 120),
        ("manual", "allow_hosts", [" a.test \r\n\r\nb.test"], ["a.test", "b.test"]),
        ("manual", "response_prompt", ["one\r\ntwo"], "one\ntwo"),
        ("watch", "watch_events", ["created", "moved"], ["created", "moved"]),
        ("script", "inputs", ["a=1\r\nb=2"], {"a": "1", "b": "2"}),
        ("script", "detection_script", [".env"], ".env"),
        ("native", "composio_config", ['{"a": 1}'], {"a": 1}),
    ],
)
def test_a_control_sets_its_field(kind, field, values, expected):
    assert parse_form(kind, **{field: values})[field] == expected


def test_feed_urls_are_separated_by_any_whitespace():
    assert parse_form("feed", url=["http://a http://b\r\nhttp://c"])["detector"]["url"] == [
        "http://a",
        "http://b",
        "http://c",
    ]
