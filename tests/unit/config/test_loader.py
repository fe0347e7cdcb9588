"""The declared variables: their defaults, parsing, precedence and fallback."""

import os
from datetime import timedelta
from decimal import Decimal

import pytest

from bot0_dagster.config import PRIVATE_VARIABLES, VARIABLES, loader
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.providers import PROVIDERS

DECLARED_NAMES = {variable.name for variable in VARIABLES}


@pytest.fixture
def load_settings(tmp_path, monkeypatch):
    for name in DECLARED_NAMES & {*os.environ}:
        monkeypatch.delenv(name)

    def load_env_text(text):
        (tmp_path / ".env").write_text(text)
        return loader.load_settings(tmp_path / "home", tmp_path)

    return load_env_text


@pytest.mark.parametrize(
    ("text", "attribute", "expected"),
    [
        ("", "port", 8700),
        ("BOT0_PORT=", "port", 8700),
        ("bot0_port=9000", "port", 9000),
        ("", "hooks_port", None),
        ("", "notify_urls", []),
        ("BOT0_NOTIFY=json://a/x,y, json://b", "notify_urls", ["json://a/x,y", "json://b"]),
        ("BOT0_DAILY_BUDGET='$1,000.50'", "daily_usd", Decimal("1000.50")),
        ("", "keep_events", timedelta(days=90)),
        ("BOT0_KEEP_POLLS=99999d", "keep_polls", timedelta(days=36_500)),
        ("BOT0_PUBLIC_URL=https://hooks.example.com/", "public_url", "https://hooks.example.com"),
    ],
)
def test_value_is_parsed_or_defaulted(load_settings, text, attribute, expected):
    assert getattr(load_settings(text), attribute) == expected


def test_environment_overrides_the_file(load_settings, monkeypatch):
    monkeypatch.setenv("BOT0_PORT", "9001")
    assert load_settings("BOT0_PORT=invalid").port == 9001


def test_empty_environment_variable_does_not_override_the_file(load_settings, monkeypatch):
    monkeypatch.setenv("BOT0_PORT", "")
    assert load_settings("BOT0_PORT=9002").port == 9002


def test_variable_named_like_a_field_or_an_argument_is_ignored(load_settings, monkeypatch, tmp_path):
    monkeypatch.setenv("dotenv", "{")
    monkeypatch.setenv("workspace", "/elsewhere")
    settings = load_settings("port=1\n_env_prefix=X\nworkspace=/other")
    assert settings.workspace == tmp_path
    assert settings.port == 8700


def test_error_names_the_variable_and_the_value(load_settings):
    with pytest.raises(Bot0Error, match=r"^BOT0_UI_PORT must be a port from 1 to 65535, not '70000'\.$"):
        load_settings("BOT0_UI_PORT=70000")


def test_invalid_edit_keeps_the_last_valid_value_and_applies_the_others(load_settings, monkeypatch, tmp_path):
    monkeypatch.setitem(loader._last_loaded, tmp_path, load_settings("BOT0_DAILY_BUDGET=3"))
    settings = load_settings("BOT0_DAILY_BUDGET=three\nBOT0_DAILY_TOKENS=5")
    assert settings.daily_usd == 3
    assert settings.daily_tokens == 5
    assert [rejection.name for rejection in settings.rejections] == ["BOT0_DAILY_BUDGET"]


@pytest.mark.parametrize("name", sorted(PRIVATE_VARIABLES))
def test_repr_omits_a_secret(load_settings, name):
    assert "hunter2" not in repr(load_settings(f"{name}=hunter2"))


@pytest.mark.parametrize("name", PROVIDERS)
def test_providers_variables_are_declared_and_its_keys_are_secret(name):
    assert PROVIDERS[name].url_variable in DECLARED_NAMES
    assert set(PROVIDERS[name].key_variables) <= PRIVATE_VARIABLES
