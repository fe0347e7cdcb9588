import asyncio

import pytest
from PIL import Image
from pydantic_ai import Agent, BinaryContent, Tool

from bot0_dagster.agent.providers.model_factory import get_model
from bot0_dagster.agent.tool_schemas import get_definition
from bot0_dagster.agent.tools.declaration import has_built_in_tools
from bot0_dagster.agent.tools.registry import list_built_in_tools
from bot0_dagster.config import get_settings
from bot0_dagster.execution import attempt_pool
from bot0_dagster.models.providers import choose_model
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_completion, create_tool_call

CALLS = {"call_1": ("file_read", {"path": "dot.png"}), "call_2": ("notify", {"message": "Seen."})}
USAGE = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}


def create_local_replies():
    calls = [
        {"id": call_id, "type": "function", "function": create_tool_call(name, **arguments)}
        for call_id, (name, arguments) in CALLS.items()
    ]
    first_reply = create_completion("Looking.", "tool_calls", reasoning_content="Hm.", tool_calls=calls)
    return [body for _, body, _ in (first_reply, create_completion(""))]


def create_openai_replies():
    envelope = {"id": "resp_1", "object": "response", "created_at": 1, "status": "completed", "usage": USAGE}
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    calls = [
        {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
        | create_tool_call(name, **arguments)
        for call_id, (name, arguments) in CALLS.items()
    ]
    return [
        envelope | {"model": "gpt-6.1-terra", "output": output}
        for output in ([reasoning, *calls], [reasoning])
    ]


def create_anthropic_replies():
    envelope = {"id": "1", "type": "message", "role": "assistant", "model": "claude-3-opus", "usage": USAGE}
    reasoning = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
    calls = [
        {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        for call_id, (name, arguments) in CALLS.items()
    ]
    return (
        envelope | {"content": [reasoning, *calls], "stop_reason": "tool_use"},
        envelope | {"content": [], "stop_reason": "end_turn"},
    )


def create_google_replies():
    calls = [
        {"functionCall": {"id": call_id, "name": name, "args": arguments}, "thoughtSignature": "c2VhbGVk"}
        for call_id, (name, arguments) in CALLS.items()
    ]
    return [
        {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
        for parts in (calls, [{"text": ""}])
    ]


@pytest.mark.parametrize(
    ("model_name", "key", "address", "replies"),
    [
        ("local:stub", "BOT0_MODEL_API_KEY", "BOT0_MODEL_BASE_URL", create_local_replies),
        ("openai:gpt-6.1-terra", "OPENAI_API_KEY", "OPENAI_BASE_URL", create_openai_replies),
        ("anthropic:claude-3-opus", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", create_anthropic_replies),
        ("google:gemini-3.8-flash", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", create_google_replies),
    ],
)
def test_each_provider_gets_the_requests_that_the_pydantic_ai_agent_sends(
    deployment, model, model_name, key, address, replies
):
    deployment.write_env(BOT0_MODEL=model_name, **{key: "a-key", address: model.url})
    Image.new("RGB", (1, 1)).save(image_path := deployment.workspace / "dot.png")
    model.replies = [(200, reply, {}) for reply in replies()]
    enqueue_events(store_trigger(response_prompt="Look.", paths=[str(deployment.workspace)]), 1)
    [outcome] = process_events()
    assert outcome.transition.status == "completed"
    assert outcome.result.output == model.text
    request_bodies, first_message = [request.body for request in model.requests], outcome.result.transcript[0]

    def return_same_result(context, **_):
        image = BinaryContent(image_path.read_bytes(), media_type="image/png")
        return [image] if context.tool_name == "file_read" else "Queued for the owner."

    default_names = [tool.name for tool in list_built_in_tools() if tool.is_offered is has_built_in_tools]
    model.requests.clear()
    model.replies = [(200, reply, {}) for reply in replies()]
    library_agent = Agent(
        get_model(choose_model(None, get_settings())),
        instructions=first_message["instructions"],
        tools=[
            Tool.from_schema(
                return_same_result, tool.name, tool.description, tool.parameters_json_schema, takes_ctx=True
            )
            for tool in map(get_definition, list_built_in_tools())
            if tool.name in default_names
        ],
        model_settings={"max_tokens": 16_384},
    )
    asyncio.run_coroutine_threadsafe(
        library_agent.run(first_message["parts"][0]["content"]), attempt_pool.get_event_loop()
    ).result()
    assert len(request_bodies) == 3
    assert request_bodies == [request.body for request in model.requests]
