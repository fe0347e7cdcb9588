"""The command response."""

import json
from decimal import Decimal

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import events
from tests.support.in_process import enqueue_events, process_events, store_trigger


def test_command_receives_the_event_on_stdin_without_shell_expansion(deployment):
    payload = {"text": "$(touch pwned); `touch pwned`", "n": Decimal("0.10000000000000000001")}
    [event_id] = enqueue_events(store_trigger(response_command="pwd >&2; cat"), payload)
    process_events()
    [attempt] = events.list_attempts(OPERATOR, "watch", 10)
    event = {"id": str(event_id), "trigger": "watch", "type": "item", "payload": payload}
    assert json.loads(attempt.output, parse_float=Decimal) == event
    assert attempt.log == str(deployment.workspace)
    assert deployment.list_statuses("watch") == ["completed"]
    assert not (deployment.workspace / "pwned").exists()


def test_command_receives_only_the_variables_that_it_references(deployment, monkeypatch):
    deployment.write_env(TOKEN="a-secret-value", REPO="acme/widgets", UNNAMED="another", path="/data")
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-shell")
    enqueue_events(
        store_trigger(response_command='env > env; echo "$REPO $TOKEN"', cwd=str(deployment.source)), 1
    )
    [outcome] = process_events()
    env = dict(line.partition("=")[::2] for line in (deployment.source / "env").read_text().splitlines())
    assert env["TOKEN"] == "a-secret-value"
    assert env.keys() & {"UNNAMED", "OPENAI_API_KEY"} == set()
    assert outcome.result.output == "acme/widgets [secret]"


def test_failed_command_is_not_retried_until_it_is_replayed(deployment):
    trigger = store_trigger(response_command="cat source/ready >&2")
    first, _ = enqueue_events(trigger, 1, 2)
    assert [outcome.transition.status for outcome in process_events()] == ["failed", "failed"]
    assert "exit code 1. cat: source/ready" in deployment.list_events("watch")[0]["reason"]
    assert process_events() == []
    (deployment.source / "ready").touch()
    assert deployment.run_json("replay", first.hex[:8]) == {"replayed": 1}
    process_events()
    assert deployment.list_statuses("watch") == ["completed", "failed"]
    assert "is completed" in deployment.get_error("replay", first)
    assert [record["status"] for record in deployment.run_json("logs", first)] == ["failed", "completed"]
    assert deployment.run_json("replay", "watch") == {"replayed": 1}


@pytest.mark.parametrize(
    ("stderr", "fix"), [("HTTP 401 Unauthorized", "Re-authenticate"), ("No such file", "`bot0 logs ")]
)
def test_note_for_a_failed_command_depends_on_its_stderr(deployment, stderr, fix):
    enqueue_events(store_trigger(response_command=f"echo {stderr} >&2; exit 1"), 1)
    process_events()
    [note] = deployment.get_trigger("watch")["improvement_notes"]
    assert note["suggestedFix"].startswith(fix)
