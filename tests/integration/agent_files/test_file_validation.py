"""Durations, unknown keys and YAML limits in agent files."""

import time

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import file_reloader, file_triggers, triggers
from tests.support.in_process import enqueue_events, load_agent_file, process_events


def validate_file(deployment, keys):
    [result] = file_triggers.validate_files([deployment.write_agent("checked", keys)])
    return result


@pytest.mark.parametrize(
    "keys", ["trigger: {type: schedule, every: 500ms}", "digest: 500ms", "rate_limit: 1/500ms"]
)
def test_a_fraction_of_a_second_is_an_error_where_the_resolution_is_a_second(deployment, keys):
    assert "'500ms' is 0.5 s" in validate_file(deployment, keys).error


def test_an_interval_in_milliseconds_is_scheduled_as_written(deployment):
    trigger = load_agent_file(deployment.write_agent("often", "trigger: {type: schedule, every: 5000ms}"))
    assert (trigger.cron.get_next_slot(trigger.due_at) - trigger.due_at).total_seconds() == 5


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("trigger: {type: schedule, every: 1h, once: true}", "Unknown key trigger.once"),
        ("trigger: {type: watch, paths: a, filters: {exlude: b}}", "Did you mean exclude?"),
        ("trigger: {type: schedule, every: 1h, enabled: false}", "It belongs under the top level"),
        ("trigger: {type: page, url: 'http://a.test', every: 1h, selecter: p}", "Did you mean selector?"),
        ("enable: false", "Did you mean enabled?"),
        ("disabled: true", "Did you mean enabled?"),
        ("once: true", "Unknown key once"),
        ("run_once: true", "Unknown key run_once"),
        ("until: 2030-01-01", "Unknown key until"),
        ("cron: '@daily'", "It belongs under trigger"),
        ("max_cost_usd: 1", "It belongs under settings"),
        ("confrim: bash", "Did you mean confirm?"),
        ("settings: {max_cost: 1}", "Did you mean max_cost_usd?"),
        ("model: {provider: local, name: a, baseurl: b}", "Did you mean base_url?"),
        ("paths: {books: {path: a, readonly: true}}", "Did you mean read_only?"),
    ],
)
def test_an_unknown_key_that_affects_execution_is_an_error(deployment, keys, expected):
    assert expected in validate_file(deployment, keys).error


@pytest.mark.parametrize(
    "keys",
    [
        *(
            f"{key}: a"
            for key in ("author", "tags", "version", "created", "type", "status", "notes", "descripton")
        ),
        "triggers: [{type: schedule, cron: '@daily'}]",
        "model: {provider: openai, name: a, temperature: 0.9}",
        "settings: {top_p: 0.9}",
        "trigger: {type: manual, description: On demand}",
    ],
)
def test_an_unknown_key_that_is_safe_to_ignore_is_a_warning(deployment, keys):
    result = validate_file(deployment, keys)
    assert result.error is None
    assert "is ignored" in result.warnings[0]


def test_a_file_with_an_unknown_trigger_key_is_not_loaded(deployment, monkeypatch):
    monkeypatch.setattr(file_reloader, "_WRITE_GRACE_SECONDS", 0)
    deployment.write_agent("reminder", "trigger: {type: schedule, every: 1h, once: true}")
    file_reloader.FileReloader().reload_files()
    assert triggers.list_triggers(OPERATOR) == []


def build_alias_bomb(first="[x]", template="[{}]"):
    levels = [f"a{n}: &a{n} " + template.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 10)]
    return f"{{a0: &a0 {first}, {', '.join(levels)}}}"


OVERSIZED_YAML = {
    "aliases": (build_alias_bomb(), "20,000 keys and values"),
    "merge keys": (build_alias_bomb("{k: v}", "{{<<: [{}]}}"), "20,000 keys and values"),
    "long scalar": (build_alias_bomb("x" * 50_000), "1 MB"),
    "cycle": ("&a {b: *a}", "inside its own anchor"),
    "nesting": ("[" * 400_000 + "]" * 400_000, "50 levels"),
    "nesting by aliases": (
        "[&a0 x, " + ", ".join(f"&a{n} [*a{n - 1}]" for n in range(1, 100)) + "]",
        "50 levels",
    ),
    "base 60 number": ("1" + ":1" * 100_000, "100 digits"),
}


@pytest.mark.parametrize("kind", OVERSIZED_YAML)
def test_oversized_yaml_is_refused_quickly_with_its_limit(deployment, kind):
    text, limit = OVERSIZED_YAML[kind]
    started = time.process_time()
    result = validate_file(deployment, f"trigger:\n  type: native\n  slug: A\n  config: {text}")
    assert time.process_time() - started < 3
    assert "checked.md:5: " in result.error
    assert limit in result.error


def test_the_limits_apply_to_the_config_of_agentmd(deployment, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (directory := tmp_path / ".config" / "agentmd").mkdir(parents=True)
    (directory / "config.yaml").write_text(f"workspace: {build_alias_bomb()}")
    assert "config.yaml:1: Bad YAML: with any aliases expanded" in validate_file(deployment, "name: a").error


def test_the_limits_apply_to_a_skill(deployment, model):
    deployment.write_env(**model.settings)
    deployment.write_file(
        "agents/_config/skills/big/SKILL.md", f"---\ndescription: {build_alias_bomb()}\n---\nText"
    )
    enqueue_events(load_agent_file(deployment.write_agent("skilled", "skills: big")), "an event")
    process_events()
    assert "20,000 keys and values" in deployment.list_events("skilled")[0]["reason"]


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp soon", "!!int ''", "{[a]: b}"])
def test_a_value_that_does_not_fit_its_tag_is_an_error(deployment, value):
    assert "Bad YAML" in validate_file(deployment, f"name: {value}").error
