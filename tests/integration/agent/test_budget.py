"""Daily budgets, and the limits of one attempt."""

from datetime import timedelta

import pytest

from bot0_dagster.agent import budget
from bot0_dagster.execution import holds
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import permission_summary
from tests.support.event_queue import list_alert_titles, list_reasons
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call

# The usage that the stub model reports.
TOKENS_PER_CALL = 1100


def create_distinct_calls(number):
    return [create_tool_call("memory_retrieve", section=str(n)) for n in range(number)]


@pytest.mark.parametrize(
    ("script", "options", "requests", "reason"),
    [
        ([create_tool_call("file_glob", pattern="*")] * 1000, {}, 4, "the same file_glob call 4 times"),
        (create_distinct_calls(2) * 500, {}, 51, "50 tool calls"),
        (create_distinct_calls(100), {"max_session_tokens": 4000}, 3, "4,000 tokens"),
    ],
)
def test_looping_attempt_is_stopped_at_its_limit(deployment, agent, model, script, options, requests, reason):
    agent(*script, **options)
    assert deployment.list_statuses("watch") == ["failed"]
    assert len(model.requests) == requests
    assert reason in list_reasons(deployment)[0]
    assert "raise the limit" in deployment.run_json("notes")[0]["suggestedFix"]


def test_attempt_times_out_and_its_interrupted_call_is_charged(deployment, agent, model):
    agent()
    deployment.run_sql("DELETE FROM ctx0_spend")
    model.delay = 3
    agent(max_session_seconds=1)
    assert list_reasons(deployment) == ["Stopped at the limit of 1s a session."]
    assert permission_summary.get_spend_today(OPERATOR, "watch")["tokens"] > 0


def test_overall_budget_covers_all_triggers_and_resets_the_next_day(deployment, model, monkeypatch):
    deployment.write_env(**model.settings, BOT0_DAILY_TOKENS=3 * TOKENS_PER_CALL)
    for name in "abcd":
        enqueue_events(store_trigger(name, response_prompt="Go.", tools=False, concurrency=2), 1, 2)
    process_events()
    holds.release_holds()
    assert process_events() == []
    assert len(model.requests) == 3
    assert list_alert_titles(deployment) == ["bot0 has spent its daily budget of 3,300 tokens"]
    tomorrow = budget.get_budget_day() + timedelta(1)
    monkeypatch.setattr(budget, "get_budget_day", lambda: tomorrow)
    holds.release_holds()
    process_events()
    assert len(model.requests) == 6


def test_held_event_resumes_from_its_checkpoint(deployment, agent, model):
    steps = [create_tool_call("file_append", path="log", content=f"{n}\n") for n in range(3)]
    agent(*steps, budget_tokens=3 * TOKENS_PER_CALL, paths=[str(deployment.source)])
    assert list_reasons(deployment) == ["budget"]
    assert (deployment.source / "log").read_text() == "0\n1\n"
    assert "spent today  2,200 tokens" in deployment.run_command("get", "watch")
    deployment.run_command("edit", "watch", "--token-budget", 10**6)
    holds.release_holds()
    process_events()
    assert list_reasons(deployment) == ["completed"]
    assert (deployment.source / "log").read_text() == "0\n1\n2\n"
    assert len(model.requests) == 4


def test_call_over_the_remaining_budget_is_held_and_one_over_the_limit_fails(deployment, model):
    deployment.write_env(**model.settings)
    enqueue_events(
        store_trigger(response_prompt="Go.", tools=False, budget_tokens=5000),
        "small",
        "x" * 90_000,
        "x" * 18_000,
    )
    for _ in range(2):
        process_events()
        holds.release_holds()
        assert deployment.list_statuses("watch") == ["completed", "failed", "held"]
        assert len(model.requests) == 1
    assert "more than a day's budget of 5,000 tokens" in list_reasons(deployment)[1]


def test_model_change_releases_held_events(deployment, model):
    deployment.write_env(BOT0_MODEL="openai:gpt-4o", OPENAI_API_KEY="key", OPENAI_BASE_URL=model.url)
    enqueue_events(store_trigger(response_prompt="Go.", budget_usd=0), 1)
    process_events()
    assert list_reasons(deployment) == ["budget"]
    deployment.write_env(**model.settings)
    holds.release_holds()
    process_events()
    assert list_reasons(deployment) == ["completed"]


def test_waiting_for_a_reservation_does_not_count_towards_the_timeout(deployment, model):
    deployment.write_env(**model.settings)
    model.delay = 1
    enqueue_events(
        store_trigger(response_prompt="Go.", budget_tokens=5000, concurrency=3, max_session_seconds=3),
        1,
        2,
        3,
    )
    process_events()
    assert list_reasons(deployment) == ["completed"] * 3


def test_token_limit_applies_when_the_server_reports_no_usage(deployment, agent, model):
    model.answer = lambda request: type(model).answer(model, request) | {"usage": None}
    agent(*create_distinct_calls(10), max_session_tokens=5000)
    assert len(model.requests) == 2
    assert "5,000 tokens" in list_reasons(deployment)[0]


def test_command_budget_survives_deleting_the_trigger(deployment):
    enqueue_events(store_trigger(budget_commands=3, concurrency=5), *range(5))
    process_events()
    assert sorted(list_reasons(deployment)) == ["budget"] * 2 + ["completed"] * 3
    deployment.run_command("delete", "watch", "--yes")
    enqueue_events(store_trigger(budget_commands=3), 1)
    process_events()
    assert list_reasons(deployment) == ["budget"]
