"""Validation of the settings when a command starts."""

import pytest

PARSED_VALUES = [
    ("BOT0_PUBLIC_URL", "hooks.example.com"),
    ("BOT0_PUBLIC_URL", "https://[hooks"),
    ("BOT0_PUBLIC_URL", "https://hooks.example.com:99999"),
    ("BOT0_HOST", "http://localhost"),
    ("BOT0_HOOKS_PORT", "0"),
    ("BOT0_DAILY_BUDGET", "twenty"),
    ("BOT0_DAILY_TOKENS", "-1"),
    ("BOT0_KEEP_EVENTS", "forever"),
    ("BOT0_KEEP_POLLS", "14"),
]
MONITORED_VALUES = [
    ("BOT0_NOTIFY", "slak://secret"),
    ("BOT0_MODEL", "gpt-4o"),
    ("BOT0_BROWSER", "/no/such/browser"),
    ("BOT0_BROWSER_SANDBOX", "maybe"),
    ("OPENAI_BASE_URL", "user:secret@example.com/v1"),
    ("HTTPS_PROXY", "htp://user:secret@proxy"),
    ("SSL_CERT_FILE", "missing.pem"),
]


@pytest.mark.parametrize(("name", "value"), PARSED_VALUES + MONITORED_VALUES)
def test_invalid_value_stops_the_start_and_names_the_variable(new_deployment, name, value):
    new_deployment.env.pop(name, None)
    new_deployment.write_env(**{name: value})
    error = new_deployment.get_error("up")
    assert name in error
    assert "secret" not in error


def test_invalid_value_in_the_environment_stops_any_command(new_deployment):
    new_deployment.env["BOT0_PUBLIC_URL"] = "hooks.example.com"
    assert "BOT0_PUBLIC_URL must be an address" in new_deployment.get_error("list")
