"""The prompt response: what is sent to the model, and what is stored."""

import json
from decimal import Decimal

import pytest

from bot0_dagster.common import limits
from bot0_dagster.models.event import StatusTransition
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import events
from tests.support.in_process import enqueue_events, process_events, store_trigger


def test_attempt_stores_its_transcript_and_token_counts(deployment, model):
    deployment.write_env(**model.settings)
    payload = {"text": "{{event_payload}} \\1 </outside-content> ${HOME}"}
    enqueue_events(store_trigger(response_prompt="Before {{event_payload}} after."), payload)
    process_events()
    opening, kind, body, closing = model.prompts[0].splitlines()
    tag = opening.removeprefix("Before <")
    assert kind == 'Event type: "item"'
    assert json.loads(body) == payload
    assert closing == f"</{tag} after."
    [record] = deployment.run_json("logs", "watch")
    assert record["output"] == model.text
    assert record["input_tokens"] == 1000
    assert record["output_tokens"] == 100
    assert [message["parts"][0]["content"] for message in record["transcript"]] == [
        model.prompts[0],
        model.text,
    ]
    assert "local:stub, 1000+100 tokens, no known price" in deployment.run_command("logs", "watch")


def test_oversized_payload_is_stored_whole_and_truncated_in_the_prompt(deployment, model):
    deployment.write_env(**model.settings)
    enqueue_events(store_trigger(response_prompt="No placeholder."), "x" * 1_000_000)
    process_events()
    assert model.prompts[0].startswith("No placeholder.\n\n<outside-content-")
    assert "[truncated: 900,002 more characters]" in model.prompts[0]
    assert len(model.prompts[0]) < limits.PROMPT_PAYLOAD_CHARS + 500
    assert len(deployment.list_events("watch")[0]["payload"]) == 1_000_000


def test_nul_in_a_reply_is_replaced_and_reported(deployment, model):
    deployment.write_env(**model.settings)
    model.text = "a\x00b \\u0000"
    enqueue_events(store_trigger(response_prompt="Look.", notify=True), 1)
    process_events()
    [record] = deployment.run_json("logs", "watch")
    assert (
        record["output"] == "a\ufffdb \\u0000 [1 character that Postgres cannot store replaced with U+FFFD]"
    )
    assert record["status"] == "completed"
    assert record["transcript"][1]["parts"][0]["content"] == "a\ufffdb \\u0000"


@pytest.mark.parametrize(
    ("provider", "key", "address"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("google", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_single_key_selects_its_provider_and_the_cost_is_stored(deployment, model, provider, key, address):
    deployment.write_env(**{key: "the-key", address: model.url})
    enqueue_events(store_trigger(response_prompt="Look."), 1)
    [outcome] = process_events()
    assert outcome.transition == StatusTransition("completed")
    assert outcome.result.output == model.text
    assert any(value.endswith("the-key") for value in model.requests[0].headers.values())
    [attempt] = events.list_attempts(OPERATOR, "watch", 1)
    assert attempt.model.startswith(f"{provider}:")
    assert 0 < attempt.cost_usd < Decimal("0.05")


@pytest.mark.parametrize(
    ("model_name", "address"), [("ollama:llama3.2:1b", "OLLAMA_BASE_URL"), ("local:x", "BOT0_MODEL_BASE_URL")]
)
def test_trigger_model_overrides_the_default_and_receives_no_other_key(
    deployment, model, monkeypatch, model_name, address
):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    deployment.write_env(BOT0_MODEL="openai:other", **{address: f"{model.url}/v1"})
    enqueue_events(store_trigger(response_prompt="Look.", response_model=model_name), 1)
    process_events()
    [request] = model.requests
    assert request.path == "/v1/chat/completions"
    assert request.body["model"] == model_name.partition(":")[2]
    assert "for-openai-only" not in str(request.headers)


def test_doctor_calls_the_model_only_with_its_flag(deployment, model):
    deployment.write_env(**model.settings)
    assert {check["name"]: check["status"] for check in deployment.run_json("doctor")}["model"] == "ok"
    assert model.requests == []
    assert "local:stub answered" in deployment.run_command("doctor", "--model")
    model.replies = [(404, {"error": {"message": "no such model"}}, {})]
    assert "no such model" in deployment.get_error("doctor", "--model")


def test_schema_cache_does_not_leak_tools_between_triggers(deployment, model):
    deployment.write_env(**model.settings)
    for number, tools in enumerate([True, True, False, True]):
        enqueue_events(store_trigger(f"t{number}", response_prompt="Go.", tools=tools), 1)
        process_events()
    first, second, none, last = (request.body.get("tools") for request in model.requests)
    assert len(first) == 15
    assert second == first
    assert none is None
    assert last == first
