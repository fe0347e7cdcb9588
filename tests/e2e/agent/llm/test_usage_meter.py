import threading
from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.model_stubs import get_output_limit, get_spend, reply_with_length
from tests.support.servers import create_completion


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(2000, 60_000), st.integers(1, 8), st.sampled_from([50, 3000, 20_000, 10**6]))
def test_no_burst_exceeds_a_token_budget(deployment, model, budget_tokens, concurrency, output_tokens):
    deployment.run_sql("DELETE FROM ctx0_triggers; DELETE FROM ctx0_spend")
    deployment.write_env(**model.settings)
    reply_with_length(model, output_tokens)
    enqueue_events(
        store_trigger(response_prompt="Go.", budget_tokens=budget_tokens, concurrency=concurrency), *range(8)
    )
    process_events()
    assert get_spend("tokens") <= budget_tokens


def test_the_default_budget_lets_fifty_requests_run_at_once(deployment, model):
    deployment.write_env(ANTHROPIC_API_KEY="key", ANTHROPIC_BASE_URL=model.url)
    barrier = threading.Barrier(50, timeout=45)
    model.intercept = lambda _: barrier.wait() and None
    enqueue_events(store_trigger(response_prompt="Go.", concurrency=50), *range(50))
    process_events()
    assert deployment.list_statuses("watch") == ["completed"] * 50
    assert min(map(get_output_limit, model.requests)) >= 4096


def test_a_server_that_reports_costs_meets_the_dollar_budget_across_a_restart(deployment, model):
    deployment.write_env(**model.settings)
    model.intercept = lambda _: create_completion(usage={"cost": 0.135})
    enqueue_events(store_trigger(response_prompt="Go.", budget_usd=1), *range(20))
    process_events()
    assert Decimal("0.5") < get_spend("usd") <= 1
    assert "daily budget of $1.00" in deployment.get_error("test", "watch")
