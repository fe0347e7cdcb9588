"""`bot0 edit` names the cause when a limit or a permission is invalid."""

import pytest

from tests.support.in_process import store_trigger


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--budget", "-1", "budget"),
        ("--budget", "nan", "budget"),
        ("--rate-limit", "10", "N/TIME"),
        ("--digest", "soon", "not a length of time"),
        ("--digest", "61 * * * *", "61"),
        ("--approval-expiry", "0s", "approval"),
        ("--allow-host", "https://a.example/", "not a host"),
        ("--http-secret", "ghp_pasted-by-mistake", "VARIABLE"),
        ("--http-secret", "ghp_abcdefghijklmnop1234 GET https://a.example", "VARIABLE"),
        ("--mcp", "npx server", "NAME=SERVER"),
    ],
)
def test_invalid_option_is_reported(deployment, option, value, message):
    store_trigger()
    assert message in deployment.get_error("edit", "watch", option, value)
