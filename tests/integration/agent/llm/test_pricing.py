import json
import os
from decimal import Decimal

import httpx2
import pytest

from bot0_dagster.agent.llm import pricing
from bot0_dagster.agent.providers import model_factory
from tests.support.agent_runs import approve_first_request
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.model_stubs import get_spend
from tests.support.servers import create_completion, create_tool_call

OPENROUTER_URL = "https://openrouter.ai/api/v1"


@pytest.fixture
def use_host(deployment, model, monkeypatch):
    """Return a function that configures a hosted provider's URL. Every request goes to the stub instead."""
    send = httpx2.AsyncHTTPTransport.handle_async_request

    def send_to_stub(transport, request):
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=model.server_port)
        return send(transport, request)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", send_to_stub)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    model_factory._build_model.cache_clear()
    model.answer = lambda request: type(model).answer(model, request) | {"provider": "Upstream"}
    return lambda url, name: deployment.write_env(BOT0_MODEL=f"local:{name}", BOT0_MODEL_BASE_URL=url)


def test_a_model_is_priced_by_its_url(deployment, model, use_host):
    use_host(OPENROUTER_URL, "openai/gpt-5-pro")
    enqueue_events(store_trigger(response_prompt="Go.", budget_usd=1), *range(50))
    outcomes = process_events()
    assert outcomes[0].result.cost_usd == pytest.approx(Decimal("0.027"))
    assert Decimal("0.9") < get_spend("usd") <= 1


def test_a_reported_cost_replaces_the_published_price(deployment, model, use_host):
    use_host(OPENROUTER_URL, "openai/gpt-5-pro")
    status, body, headers = create_completion(usage={"cost": 0.5})
    model.replies = [(status, body | {"provider": "Upstream"}, headers)]
    enqueue_events(store_trigger(response_prompt="Go."), 1)
    process_events()
    assert get_spend("usd") == Decimal("0.5")


@pytest.mark.parametrize("cost", [0, -1, "free", {"total": 1}, None])
def test_without_a_positive_reported_cost_the_token_budget_applies(agent, model, cost):
    model.intercept = lambda _: create_completion(usage={"cost": cost})
    agent()
    assert get_spend("tokens") == 1100


@pytest.mark.parametrize("provider", ["local", "ollama"])
def test_a_local_server_is_not_charged_by_its_models_name(deployment, model, provider):
    deployment.write_env(
        BOT0_MODEL=f"{provider}:gpt-4o", BOT0_MODEL_BASE_URL=model.url, OLLAMA_BASE_URL=model.url
    )
    enqueue_events(store_trigger(response_prompt="Go.", budget_usd=0), 1)
    [outcome] = process_events()
    assert outcome.transition.status == "completed"
    assert outcome.result.cost_usd is None


def test_a_long_prompt_is_reserved_at_its_price_tier():
    choice = model_factory.ModelChoice("openai", "gpt-6.1-terra", None, "key")
    assert (
        pricing.get_published_rates(choice, 400_000).input > pricing.get_published_rates(choice, 1000).input
    )


def test_openrouter_gets_its_reasoning_details_back_after_an_approval(deployment, model, use_host):
    use_host(OPENROUTER_URL, "google/gemini-3.8-flash")
    details = {"type": "reasoning.encrypted", "id": "call_0", "format": "google-gemini-v1", "data": "sealed"}
    tool_calls = [
        {"id": "call_0", "type": "function", "function": create_tool_call("file_delete", path="items")}
    ]
    status, body, headers = create_completion(
        None, "tool_calls", tool_calls=tool_calls, reasoning_details=[details]
    )
    model.replies = [(status, body | {"provider": "Google"}, headers)]
    enqueue_events(store_trigger(response_prompt="Go.", paths=[str(deployment.source)]), 1)
    process_events()
    approve_first_request(deployment)
    process_events()
    assert details.items() <= model.requests[1].body["messages"][2]["reasoning_details"][0].items()
    assert deployment.list_statuses("watch") == ["completed"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.cerebras.ai/v1", "gpt-oss-120b"),
        ("https://api.deepseek.com/v1", "deepseek-chat"),
        ("https://api.fireworks.ai/inference/v1", "accounts/fireworks/models/gpt-oss-120b"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile"),
        ("https://api.mistral.ai/v1", "mistral-large-latest"),
        ("https://api.moonshot.ai/v1", "kimi-k2.5"),
        ("https://oai.endpoints.kepler.ai.cloud.ovh.net/v1", "gpt-oss-120b"),
        ("https://api.together.xyz/v1", "openai/gpt-oss-120b"),
        ("https://api.z.ai/api/paas/v4", "glm-5.2"),
    ],
)
def test_each_known_host_is_priced_and_gets_max_tokens(model, use_host, url, name):
    use_host(url, name)
    enqueue_events(store_trigger(response_prompt="Go."), 1)
    [outcome] = process_events()
    assert outcome.result.cost_usd > 0
    assert model.requests[0].body["max_tokens"] == 16_384


def test_a_checkpoint_saved_under_the_generic_provider_resumes_through_openrouter(
    deployment, model, use_host
):
    use_host(OPENROUTER_URL, "deepseek/deepseek-chat")
    prompt = {"part_kind": "user-prompt", "content": "Go."}
    thought = {"part_kind": "thinking", "content": "Hm.", "id": "reasoning", "provider_name": "openai"}
    tool_call = {
        "part_kind": "tool-call",
        "tool_name": "notify",
        "tool_call_id": "1",
        "args": '{"message": "Hi"}',
    }
    checkpoint = [
        {"kind": "request", "parts": [prompt], "instructions": "You answer an event."},
        {
            "kind": "response",
            "parts": [thought, tool_call],
            "provider_name": "openai",
            "usage": {"cost": None},
        },
    ]
    enqueue_events(store_trigger(response_prompt="Go."), 1)
    deployment.run_sql("UPDATE ctx0_trigger_events SET checkpoint = %s", json.dumps(checkpoint))
    process_events()
    assert model.results == ["Queued for the owner."]
    assert deployment.list_statuses("watch") == ["completed"]
