from decimal import Decimal

import pytest

from bot0_dagster.db import events
from bot0_dagster.execution import holds
from bot0_dagster.models.event import NewEvent
from tests.support.agent_runs import get_latest_attempt
from tests.support.in_process import enqueue_events, load_agent_file, process_events, store_trigger
from tests.support.model_stubs import get_output_limit, get_spend, reply_with_length
from tests.support.servers import create_error


def test_a_large_agent_file_is_not_sent_under_a_small_budget(deployment, model):
    deployment.write_env(**model.settings)
    enqueue_events(
        load_agent_file(deployment.write_agent("watch", "token_budget: 5000", "Follow this rule. " * 23_000)),
        1,
    )
    process_events()
    assert model.requests == []
    assert deployment.list_events("watch")[0]["reason"] == "budget"


@pytest.mark.parametrize(("has_tools", "request_count"), [(False, 1), (True, 0)])
def test_tool_definitions_are_counted(deployment, model, has_tools, request_count):
    deployment.write_env(**model.settings)
    enqueue_events(store_trigger(response_prompt="Go.", tools=has_tools, budget_tokens=1200), 1)
    process_events()
    assert len(model.requests) == request_count


def test_images_are_counted(deployment, model):
    deployment.write_env(**model.settings)
    images = dict.fromkeys(("before", "after"), "data:image/png;base64,iVBORw0KGgo=")
    events.insert_events(
        store_trigger(response_prompt="Go.", budget_tokens=5000).id, [NewEvent("item", 1, images=images)]
    )
    process_events()
    assert model.requests == []


def test_earlier_runs_are_counted(deployment, model):
    deployment.write_env(**model.settings)
    model.text = "1234567 " * 500
    enqueue_events(load_agent_file(deployment.write_agent("watch", "token_budget: 6000\nhistory: low")), 1, 2)
    process_events()
    assert deployment.list_statuses("watch") == ["completed", "held"]


def test_a_model_that_never_stops_exceeds_no_overall_dollar_budget(deployment, model):
    deployment.write_env(
        BOT0_MODEL="openai:gpt-4o", OPENAI_API_KEY="key", OPENAI_BASE_URL=model.url, BOT0_DAILY_BUDGET=1
    )
    reply_with_length(model, 10**6)
    for name in "abcd":
        enqueue_events(store_trigger(name, response_prompt="Go.", concurrency=3), 1, 2, 3)
    process_events()
    [spend] = deployment.run_sql("SELECT sum(amount) AS usd FROM ctx0_spend")
    assert Decimal("0.5") < spend["usd"] <= 1


def test_a_reply_longer_than_the_first_output_limit_is_requested_again_whole(deployment, agent, model):
    reply_with_length(model, 30_000)
    agent()
    assert [get_output_limit(request) for request in model.requests] == [16_384, 128_000]
    assert get_latest_attempt(deployment)["output"] == model.text


def test_a_reply_cut_at_the_models_maximum_is_paid_for_once(deployment, agent, model):
    reply_with_length(model, 30_000)
    reply, rejection = model.intercept, create_error(400, "max_tokens is too large.")
    model.intercept = lambda request: rejection if get_output_limit(request) > 16_384 else reply(request)
    agent()
    assert get_latest_attempt(deployment)["output_tokens"] == 16_384
    assert "truncated" in get_latest_attempt(deployment)["output"]


def test_a_reply_that_the_budget_cuts_is_held_and_not_completed(deployment, agent, model):
    reply_with_length(model, 6000)
    agent(budget_tokens=12_000)
    agent(budget_tokens=12_000)
    assert deployment.list_events("watch")[0]["reason"] == "budget"
    deployment.run_command("edit", "watch", "--token-budget", 10**6)
    holds.release_holds()
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]


def test_a_cut_reply_is_requested_again_with_less_than_twice_the_limit(deployment, agent, model):
    reply_with_length(model, 20_000)
    agent(budget_tokens=45_000)
    assert deployment.list_statuses("watch") == ["completed"]


@pytest.mark.parametrize(("output_tokens", "status"), [(25_000, "completed"), (10**6, "failed")])
def test_the_next_day_starts_above_the_limit_that_cut_a_reply(
    deployment, agent, model, output_tokens, status
):
    reply_with_length(model, output_tokens)
    agent(budget_tokens=30_000)
    assert deployment.list_statuses("watch") == ["held"]
    deployment.run_sql("UPDATE ctx0_spend SET day = day - 1")
    holds.release_holds()
    process_events()
    assert deployment.list_statuses("watch") == [status]
    assert len(model.requests) == 2


def test_the_output_limit_fits_the_limit_of_one_event(deployment, agent, model):
    reply_with_length(model, 10**6)
    agent(max_session_tokens=5000)
    assert deployment.list_events("watch")[0]["reason"] == "Stopped at the limit of 5,000 tokens a session."
    assert get_spend("tokens") <= 5000


def test_an_interrupted_request_is_charged_its_expected_cost(deployment, agent, model):
    agent()
    deployment.run_sql("DELETE FROM ctx0_spend")
    model.delay = 5
    agent(max_session_seconds=2)
    assert 2000 < get_spend("tokens") < 4000
