"""Durations and repeated options on the command line."""

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from tests.support.deployment import NEVER
from tests.support.in_process import store_trigger


@pytest.mark.parametrize(("text", "expected_seconds"), [("1500ms", 1.5), ("45", 45)])
def test_the_timeout_option_takes_a_duration_or_seconds(deployment, text, expected_seconds):
    store_trigger()
    deployment.run_command("edit", "watch", "--timeout", text)
    assert deployment.get_trigger("watch")["timeout_seconds"] == expected_seconds


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--page", "http://127.0.0.1:9/a", "--page=http://127.0.0.1:9/b"], "--page is given 2 times"),
        (["--no-notify"], "--notify or --no-notify is given 2 times"),
        (["--script", "a.py", "--input", "a=1", "--input", "a=2"], "--input a is given more than once"),
    ],
)
def test_a_deploy_with_conflicting_options_is_refused(deployment, options, expected):
    deployment.write_file("a.py", "pass")
    assert expected in deployment.get_error("deploy", "a", "--cron", NEVER, "--notify", "--yes", *options)
    assert triggers.list_triggers(OPERATOR) == []


def test_a_list_option_and_a_plain_flag_may_repeat(deployment):
    store_trigger()
    deployment.run_command("edit", "watch", "--allow-host", "a.test", "--allow-host", "b.test", "--yes", "-y")
    assert deployment.get_trigger("watch")["allow_hosts"] == ["a.test", "b.test"]
