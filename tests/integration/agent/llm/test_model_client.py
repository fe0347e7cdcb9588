import json

import pytest

from bot0_dagster.db import events
from bot0_dagster.models.event import NewEvent
from tests.support.agent_runs import get_latest_attempt
from tests.support.in_process import enqueue_events, load_agent_file, process_events, store_trigger
from tests.support.model_stubs import count_words, create_file_reads
from tests.support.servers import create_error, create_tool_call

IMAGES = {"after": "data:image/png;base64,iVBORw0KGgo="}
OPENAI_OVERFLOW = create_error(400, "Too long.", code="context_length_exceeded")
LLAMA_CPP_OVERFLOW = create_error(
    400, "request (9000 tokens) exceeds the available context size (8192 tokens)"
)


@pytest.fixture(autouse=True)
def configure_model(deployment, model):
    deployment.write_env(**model.settings)


def reject_long_prompts(model, max_words, reply):
    model.intercept = lambda request: count_words(request.body["messages"]) > max_words and reply


@pytest.mark.parametrize(
    "reply",
    [
        create_error(400, "messages[1].content must be a string"),
        create_error(404, "No endpoints found that support image input"),
        create_error(500, "image input is not supported"),
    ],
)
def test_a_text_only_model_gets_a_note_for_the_image_of_an_event(deployment, model, reply):
    model.intercept = lambda request: "image_url" in str(request.body) and reply
    events.insert_events(store_trigger(response_prompt="Look.").id, [NewEvent("changed", 1, images=IMAGES)])
    process_events()
    assert "does not accept images" in model.prompts[-1]
    assert deployment.list_statuses("watch") == ["completed"]


def test_a_rate_limit_that_mentions_provisioning_keeps_its_retry_delay(deployment, model):
    model.replies = [create_error(429, "Provisioned throughput exceeded.", {"Retry-After": "600"})]
    events.insert_events(store_trigger(response_prompt="Look.").id, [NewEvent("changed", 1, images=IMAGES)])
    [outcome] = process_events()
    assert len(model.requests) == 1
    assert outcome.transition.retry_in == 600


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: {}. This model supports at most 4096 completion tokens.",
        "This model's maximum context length is 8192 tokens (2000 in the messages, {} in the completion).",
    ],
)
def test_an_output_limit_that_the_model_rejects_is_lowered(deployment, agent, model, message):
    def reject_high_limit(request):
        output_limit = request.body["max_completion_tokens"]
        return output_limit > 4096 and create_error(400, message.format(output_limit))

    model.intercept = reject_high_limit
    agent(create_tool_call("file_glob", pattern="*"))
    assert [request.body["max_completion_tokens"] for request in model.requests] == [16_384, 8192, 4096, 4096]


def test_a_server_that_rejects_max_completion_tokens_gets_max_tokens(deployment, agent, model):
    model.refusal = lambda request: (
        "max_completion_tokens" in request.body and "Unknown field max_completion_tokens"
    )
    agent()
    assert model.requests[-1].body["max_tokens"] == 16_384
    assert deployment.list_statuses("watch") == ["completed"]


@pytest.mark.parametrize(
    "reply",
    [
        OPENAI_OVERFLOW,
        LLAMA_CPP_OVERFLOW,
        create_error(
            400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."
        ),
        create_error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
    ],
    ids=["openai", "llama.cpp", "unknown-wording", "unknown-wording-with-output-limit"],
)
def test_a_context_overflow_compacts_the_old_tool_results(deployment, agent, model, reply):
    reject_long_prompts(model, 4000, reply)
    results = agent(*create_file_reads(deployment, 6), paths=[str(deployment.source)])
    assert deployment.list_statuses("watch") == ["completed"]
    assert "left out to fit the context window" in results[0]
    assert "END-5" in results[5]
    assert "END-0" in json.dumps(get_latest_attempt(deployment)["transcript"], default=str)


def test_a_rejection_that_compaction_does_not_avoid_fails_with_its_message(deployment, agent, model):
    model.intercept = lambda request: len(request.body["messages"]) > 4 and create_error(400, "Flagged.")
    agent(*create_file_reads(deployment, 2), paths=[str(deployment.source)])
    assert deployment.list_statuses("watch") == ["failed"]
    assert "Flagged." in deployment.list_events("watch")[0]["reason"]


def test_a_window_that_counts_the_output_limit_gets_a_lower_limit(deployment, agent, model):
    def reject_overflow(request):
        output_limit = request.body["max_completion_tokens"]
        message = (
            f"The maximum context length is 8000 tokens, and you asked for {output_limit} in the output."
        )
        return count_words(request.body["messages"]) + output_limit > 8000 and create_error(400, message)

    model.intercept = reject_overflow
    agent(*create_file_reads(deployment, 6), paths=[str(deployment.source)])
    assert deployment.list_statuses("watch") == ["completed"]
    assert model.requests[-1].body["max_completion_tokens"] == 4096


def test_a_result_larger_than_the_context_window_is_shortened(deployment, agent, model):
    reject_long_prompts(model, 1000, OPENAI_OVERFLOW)
    [result] = agent(*create_file_reads(deployment, 1), paths=[str(deployment.source)])
    assert "left out to fit the context window" in result
    assert deployment.list_statuses("watch") == ["completed"]


def test_earlier_runs_are_left_out_to_fit_the_context_window(deployment, model):
    model.text = "word " * 700
    reject_long_prompts(model, 800, OPENAI_OVERFLOW)
    enqueue_events(load_agent_file(deployment.write_agent("watch", "history: low")), 1, 2, 3)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"] * 3
    assert len(model.requests) > 3


def test_an_event_larger_than_the_context_window_fails_with_advice(deployment, model):
    reject_long_prompts(model, 1000, OPENAI_OVERFLOW)
    enqueue_events(store_trigger(response_prompt="Look."), "word " * 2000, "short")
    process_events()
    assert deployment.list_statuses("watch") == ["failed", "completed"]
    assert "context window" in deployment.run_json("notes")[0]["diagnosis"]


def test_a_text_only_model_gets_a_note_for_the_image_of_a_tool(deployment, agent, model):
    (deployment.source / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    model.refusal = lambda request: "image_url" in str(request.body) and "image input is not supported"
    [result] = agent(create_tool_call("file_read", path="a.png"), paths=[str(deployment.source)])
    assert "image" in result
    assert deployment.list_statuses("watch") == ["completed"]
