import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot0_dagster.agent_files import agentmd, discovery, keys
from bot0_dagster.agent_files.file_parser import parse_agent_file
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources import registry
from tests.support.agent_files import FULL_FRONTMATTER, parse_agent, parse_definition, write_agent

SCRIPT_TRIGGER = "trigger:\n  type: script\n  every: 1h\n"


@settings(max_examples=30)
@given(
    bom=st.sampled_from(["", "\ufeff"]),
    leading_text=st.sampled_from(["", "\n\n"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r", "  \n"]),
    convert_case=st.sampled_from([str, str.upper, str.title]),
)
def test_encoding_line_endings_and_case_make_no_difference(
    tmp_path_factory, bom, leading_text, line_ending, convert_case
):
    workspace = tmp_path_factory.mktemp("workspace")
    path = write_agent(workspace, FULL_FRONTMATTER)
    expected, text = parse_agent_file(path, workspace).fields, path.read_text()
    for word in ("trigger:", "type: watch", "history: medium", "debounce:"):
        text = text.replace(word, convert_case(word))
    path.write_bytes((bom + leading_text + text.replace("\n", line_ending)).encode())
    assert parse_agent_file(path, workspace).fields == expected


@pytest.mark.parametrize(
    ("frontmatter", "line", "cause"),
    [
        ("name: a\ntrigger: manual", 3, "Bad trigger: it must hold keys"),
        ("name: a\nid: b", 3, "Remove id"),
        ("trigger:\n  type: watch\n  paths: a\n  debonce: 1", 5, "Did you mean debounce?"),
        ("trigger:\n  type: schedule", 2, "needs either every or cron"),
        ("trigger:\n  type: schedule\n  cron: 0 9 * *", 4, "five fields"),
        ("trigger:\n  type: schedule\n  every: often", 4, "'often' is not a"),
        ("trigger:\n  type: schedule\n  cron: */5 * * * *", 4, "in quotes"),
        ("trigger:\n  type: manual\n  every: 1h", 4, "trigger.every is for"),
        ("trigger:\n  type: watch", 2, "needs trigger.paths"),
        ("trigger:\n  type: wach", 3, "Bad trigger.type"),
        ("trigger:\n  type: watch\n  paths: a\n  debounce: -1", 5, "Bad trigger.debounce"),
        ("trigger:\n  type: watch\n  paths: a\n  events: [renamed]", 5, "Bad trigger.events"),
        ("trigger:\n  type: page\n  every: 1h\n  selector: #price", 5, "in quotes"),
        (
            "trigger:\n  type: page\n  every: 1h\n  url: http://a.test\n  items: a",
            6,
            "trigger.items is for api",
        ),
        ("trigger:\n  type: webhook\n  scheme: token\n  hook_id: 7", 5, "Bad trigger.hook_id"),
        (SCRIPT_TRIGGER, 2, "needs trigger.script"),
        (SCRIPT_TRIGGER + "  script: gone.py", 5, "Cannot read"),
        (SCRIPT_TRIGGER + "  script: {text: a}", 5, "Bad trigger.script"),
        ("settings: {max_tool_calls: 0}", 2, "Bad settings.max_tool_calls"),
        ("name: a\nsettings.timeout: 5", 3, "under `settings:`"),
        ("name: a\nhistory: true", 3, "Bad history"),
        ("name: a\nname: b", 3, "given twice"),
        ("name: a\nNAME: b", 3, "given twice"),
        ("model:\n  provider: google", 2, "Bad model.name"),
        ("paths:\n  workspace: ./a", 2, "reserved"),
        ("name: a\nallow_hosts: 'not a host'", 3, "is not a host"),
        ("name: a\nbudget: lots", 3, "Bad budget"),
        ("name:\xa0a\nicon: b", 3, "no-break space"),
        ("name: a\nicon: \x1b[0m", 3, "U+001B is not printable"),
        ("name: a\ndialect: other", 3, "Bad dialect"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(tmp_path, frontmatter, line, cause):
    with pytest.raises(Bot0Error) as raised:
        parse_definition(tmp_path, frontmatter)
    assert str(raised.value).startswith(f"{tmp_path}/agents/agent.md:{line}: ")
    assert cause in str(raised.value)


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_a_value_of_any_yaml_type_is_accepted_or_is_a_clear_error(tmp_path, kind):
    source_keys = [
        item.key for item in registry.get_source_class(kind).get_declarations().values() if item.key
    ]
    all_keys = [*keys.get_declarations(kind), *keys.FileKeys.list_keys(), *agentmd.KEYS]
    schedule = {"trigger.cron": "@daily"} if "trigger.cron" in source_keys else {}
    for key in all_keys if kind == "manual" else source_keys:
        for value in (-1.5, True, [[7]], {"a": [None]}):
            path = write_agent(
                tmp_path, json.dumps(keys.nest_entries({"trigger.type": kind, **schedule, key: value}))
            )
            with suppress(Bot0Error):
                assert parse_agent_file(path, tmp_path).build_definition().source.kind == kind


@pytest.mark.parametrize("kind", registry.list_kinds())
def test_each_option_has_its_own_key(kind):
    option_keys = [
        declaration.key for declaration in registry.list_declarations(kind) if not declaration.set_by
    ]
    all_keys = [*option_keys, *keys.FileKeys.list_keys(), *agentmd.KEYS]
    assert len(set(all_keys)) == len(all_keys)


@pytest.mark.parametrize(
    ("frontmatter", "field", "expected"),
    [
        ("description: 2024", "description", "2024"),
        ("description:", "description", ""),
        ("skills: 7", "skills", ["7"]),
        ("expect_within: '90'", "expect_within_seconds", 90),
        ("rate_limit: 10/15m", "rate_seconds", 900),
        ("budget: $2", "budget_usd", 2),
        ("model: anthropic:small", "response_model", "anthropic:small"),
        ("mcp_servers: {db: ./server}", "mcp_servers", {"db": "./server"}),
        ("failover: false", "failover", False),
        ("trigger: {type: manual, debounce: 0.5}", "type", "manual"),
        (
            "trigger: {type: native, slug: a, config: {day: 2020-01-01}}",
            "composio_config",
            {"day": "2020-01-01"},
        ),
    ],
)
def test_a_key_sets_its_field(tmp_path, frontmatter, field, expected):
    assert parse_definition(tmp_path, frontmatter).to_fields()[field] == expected


def test_the_body_takes_precedence_over_the_prompt_key(tmp_path):
    parsed = parse_agent(tmp_path, "prompt: From the key.", "From the body.")
    assert parsed.fields["response_prompt"] == "From the body."
    assert "prompt is ignored" in parsed.warnings[0]


def test_the_hook_id_depends_on_the_name_and_not_on_the_workspace(tmp_path_factory):
    first, second = (tmp_path_factory.mktemp("clone") for _ in range(2))
    assert parse_agent(first, name="hook").hook_id == parse_agent(second, name="Hook").hook_id
    assert parse_agent(first, name="hook").hook_id != parse_agent(first, name="other").hook_id


@pytest.mark.parametrize("value", ["a.py", "{Path: a.py, name: b.py}"])
def test_a_script_is_found_in_either_form(tmp_path, value):
    path = write_agent(tmp_path, f"Trigger: {{script: {value}}}")
    assert discovery.list_script_references(path, path.read_text()) == ["a.py"]


def test_a_readme_and_a_memory_file_are_not_agent_files(tmp_path):
    for name in ("README", "update-readme", "a.memory", ".hidden"):
        write_agent(tmp_path, name=name)
    assert [path.name for path in discovery.list_agent_files(tmp_path)] == ["update-readme.md"]


def test_names_that_differ_only_in_case_are_an_error(tmp_path):
    write_agent(tmp_path, name="Twin")
    with pytest.raises(Bot0Error, match=r"Twin\.md and twin\.md have the same name"):
        parse_agent(tmp_path, name="twin")
