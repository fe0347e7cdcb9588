"""The validation of a definition's flat form, and sources from other packages."""

import sys
from uuid import UUID

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources import registry

COMMON_FIELDS = {"name": "watch", "cwd": "/", "target_daemon_id": UUID(int=0), "cron_timezone": "UTC"}
SCRIPT_FIELDS = {"detection_script": "true", "script_name": "a.sh", "cron_expression": "@daily"}

PLUGIN = """
from typing import Annotated

from bot0_dagster.models.options import Option
from bot0_dagster.models.source import Source

class TopicSource(Source):
    kind = trigger_type = "topic"
    summary = "Subscribes to a topic."
    topic: Annotated[str, Option("The topic.", "NAME")]

class ConflictingSource(Source):
    kind = trigger_type = "conflicting"
    budget: Annotated[str, Option("Has the flag of budget_usd.")] = ""
"""


def parse_script(**changes):
    return registry.parse_definition(COMMON_FIELDS | SCRIPT_FIELDS | {"response_command": "cat"} | changes)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A distribution on `sys.path` with one valid source and two invalid ones."""
    (tmp_path / "topic_plugin.py").write_text(PLUGIN)
    metadata = tmp_path / "topic_plugin-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: topic-plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[bot0.sources]\ntopic = topic_plugin:TopicSource\n"
        "conflicting = topic_plugin:ConflictingSource\nbroken = absent_module:Source\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    cached_functions = (registry._find_plugins, registry.list_source_classes, registry.get_source_class)
    for function in cached_functions:
        function.cache_clear()
    yield
    for function in cached_functions:
        function.cache_clear()
    sys.modules.pop("topic_plugin", None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "My Trigger"}, "lowercase letters"),
        ({"cron_expression": "0 0 30 2 *"}, "that date never comes"),
        ({"cron_expression": ""}, "A script trigger needs cron_expression"),
        ({"cron_timezone": "Nowhere"}, "Unknown time zone"),
        ({"response_command": ""}, "needs a response"),
        ({"response_command": " "}, "needs a response"),
        ({"response_prompt": "a", "response_command": "b"}, "not both"),
        ({"response_prompt": "a\x00"}, "NUL"),
        ({"concurrency": 0}, "Bad concurrency"),
        ({"timeout_seconds": float("nan")}, "Bad timeout_seconds"),
        ({"inputs": {"a b": ""}}, "letters, digits and underscores"),
        ({"secret_inputs": {"key": "OPENAI_API_KEY"}}, "may not have OPENAI_API_KEY"),
        ({"secret_inputs": {"key": "sk-pasted-by-mistake"}}, "^(?!.*pasted).*not hold its value"),
        ({"skills": ["../other"]}, "Bad skills"),
        ({"detection_scirpt": "x"}, "no option detection_scirpt. Did you mean detection_script"),
        ({"watch_paths": ["/"]}, "watch_paths is for watch, not for script"),
        ({"type": "wach"}, "'wach' is not one of feed, page"),
        ({"detector": "feed"}, "Bad detector: it must be an object"),
        ({"detector": {"url": "http://a"}}, "Bad detector: it needs a kind"),
    ],
)
def test_an_invalid_definition_names_its_cause(changes, cause):
    with pytest.raises(Bot0Error, match=cause):
        parse_script(**changes)


@pytest.mark.parametrize(
    ("changes", "expected_kind"),
    [
        ({}, "command"),
        ({"response_command": "", "response_prompt": "Go."}, "agent"),
        ({"response_command": "", "notify": True}, "notify"),
        ({"external": True}, "external"),
    ],
)
def test_the_options_of_inactive_responses_are_kept(changes, expected_kind):
    changes |= {"response_model": "openai:a", "history": "high"}
    definition = parse_script(**changes)
    assert definition.response.kind == expected_kind
    assert definition.to_fields().items() >= changes.items()


def test_the_options_of_other_kinds_are_accepted_at_their_defaults():
    definition = parse_script()
    assert registry.parse_definition(registry.get_default_fields() | definition.to_fields()) == definition


def test_a_change_of_kind_lists_only_the_fields_that_differ():
    fields = {"detector": {"kind": "feed", "url": "http://a"}, "detection_script": "", "script_name": ""}
    changed = parse_script(**fields).list_changed_fields(parse_script())
    assert {*changed} == fields.keys()


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_each_kind_is_selected_by_its_own_fields(kind):
    assert registry.get_kind(registry.build_kind_fields(kind)) == kind


@pytest.mark.usefixtures("plugin")
def test_an_entry_point_adds_a_kind_with_its_options():
    definition = registry.parse_definition(COMMON_FIELDS | {"type": "topic", "topic": "a", "notify": True})
    assert definition.source.topic == "a"
    assert "--topic" in [item.flag for item in registry.list_declarations()]


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize(
    ("kind", "cause"),
    [("broken", "No module named 'absent_module'"), ("conflicting", "already has --budget")],
)
def test_an_invalid_plugin_fails_only_its_own_kind(kind, cause):
    assert kind not in registry.list_kinds()
    with pytest.raises(Bot0Error, match=cause):
        registry.get_source_class(kind)
