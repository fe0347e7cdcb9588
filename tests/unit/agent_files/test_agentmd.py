from decimal import Decimal
from pathlib import Path

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.policies import YEAR_SECONDS
from tests.support.agent_files import parse_definition


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tmp_path / ".config" / "agentmd" / "config.yaml"
    path.parent.mkdir(parents=True)
    return lambda defaults: path.write_text(f"workspace: {tmp_path}\ndefaults: {defaults}")


@pytest.mark.parametrize("paths", ["./a", "[./a]", "{first: ./a}", "{first: {path: ./a}}"])
def test_paths_is_a_string_a_list_or_aliases(tmp_path, paths):
    [path] = parse_definition(tmp_path, f"paths: {paths}").permissions.paths
    assert Path(path) == tmp_path / "a"


@pytest.mark.parametrize(
    ("frontmatter", "field", "agentmd_value", "bot0_value"),
    [
        ("", "history", "low", "off"),
        ("history: off", "history", "off", "off"),
        ("", "max_session_seconds", 300, 900),
        ("", "strict_confirm", False, True),
        ("confirm: All", "confirm_tools", ["*"], ["All"]),
        ("auto_approve: all", "auto_approve", ["*"], ["all"]),
        ("settings: {max_tool_calls: null}", "max_tool_calls", 10_000, 50),
        ("confirm_timeout: null", "approval_seconds", YEAR_SECONDS, 3 * 86400),
        ("tools: [mine]", "custom_tools", ["mine"], ["mine"]),
        ("tools: false", "tools", False, False),
    ],
)
def test_only_the_agentmd_dialect_has_its_defaults(tmp_path, frontmatter, field, agentmd_value, bot0_value):
    assert parse_definition(tmp_path, frontmatter).to_fields()[field] == agentmd_value
    assert parse_definition(tmp_path, f"dialect: bot0\n{frontmatter}").to_fields()[field] == bot0_value


@pytest.mark.parametrize(("dialect", "expected"), [("agentmd", [".", "inbox"]), ("bot0", [])])
def test_only_the_agentmd_dialect_grants_the_workspace_and_the_watched_paths(tmp_path, dialect, expected):
    definition = parse_definition(tmp_path, f"dialect: {dialect}\ntrigger: {{type: watch, paths: inbox}}")
    assert list(map(Path, definition.permissions.paths)) == [tmp_path / path for path in expected]


def test_the_config_gives_defaults_that_a_file_overrides(tmp_path, write_config):
    write_config(
        "{provider: openai, model: small, timeout: 7,"
        " max_tool_calls: 3, temperature: 0.5, confirm_tools: all}"
    )
    definition = parse_definition(tmp_path, "settings: {timeout: 9}\nconfirm: b")
    assert definition.agent.response_model == "openai:small"
    assert definition.agent.temperature == Decimal("0.5")
    assert definition.limits.max_tool_calls == 3
    assert definition.limits.max_session_seconds == 9
    assert definition.permissions.confirm_tools == ["*", "b"]


def test_the_config_does_not_apply_to_the_bot0_dialect(tmp_path, write_config):
    write_config("{provider: openai, model: small}")
    assert parse_definition(tmp_path, "dialect: bot0").agent.response_model is None


def test_an_error_in_the_config_names_the_config(tmp_path, write_config):
    write_config("{timeout: soon}")
    with pytest.raises(Bot0Error, match=r"config\.yaml:2: "):
        parse_definition(tmp_path)
