import pytest

from tests.support.agent_runs import get_latest_attempt
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_completion, create_tool_call

NOTIFY_CALL = {"id": "a", "type": "function", "function": create_tool_call("notify", message="Hi")}
JSON_CALL = '{"name": "notify", "arguments": {"message": "Hi"}}'
UNPARSED_CALL = f"<tool_call>\n{JSON_CALL}\n</tool_call>"
DEEPSEEK_TOKEN = "<\uff5ctool▁{}\uff5c>"


@pytest.fixture(autouse=True)
def configure_model(deployment, model):
    deployment.write_env(**model.settings)


@pytest.mark.parametrize(
    ("replies", "status", "cause"),
    [
        ([create_completion("")] * 4, "pending", "4 replies in a row were empty"),
        ([create_completion("", "length")], "failed", "ran out of output tokens"),
        ([create_completion(None, "length", tool_calls=[NOTIFY_CALL])], "failed", "output tokens"),
        ([create_completion("", "content_filter")], "failed", "content filter"),
        ([create_completion(None, refusal="I will not.")], "failed", "I will not."),
        ([create_completion(None, tool_calls=[NOTIFY_CALL] * 2)], "pending", "the same id"),
    ],
)
def test_an_unusable_reply_is_reported_and_runs_no_tool(deployment, agent, model, replies, status, cause):
    model.replies = list(replies)
    agent()
    [event] = deployment.list_events("watch")
    assert event["status"] == status
    assert cause in event["reason"]
    assert not deployment.run_sql("SELECT 1 FROM ctx0_tool_calls")


def test_a_refusal_after_some_text_fails(deployment, agent, model):
    model.replies = [create_completion("Here is the first half", "content_filter")]
    agent()
    assert deployment.list_statuses("watch") == ["failed"]


def test_anthropics_refusal_after_some_text_fails(deployment, model):
    deployment.write_env(ANTHROPIC_API_KEY="key", ANTHROPIC_BASE_URL=model.url)
    model.intercept = lambda request: (200, model.answer(request) | {"stop_reason": "refusal"}, {})
    enqueue_events(store_trigger(response_prompt="Go."), 1)
    process_events()
    assert "it refused" in deployment.list_events("watch")[0]["reason"]


@pytest.mark.parametrize("finish_reason", ["error", "abort"])
def test_a_reply_that_the_server_aborted_is_retried(deployment, agent, model, finish_reason):
    model.replies = [create_completion("Here is the first half", finish_reason)]
    agent()
    assert deployment.list_statuses("watch") == ["pending"]


@pytest.mark.parametrize(
    "text",
    [
        f"I will notify you. {UNPARSED_CALL}",
        "<tool_call>\n<function=notify>\n<parameter=message>Hi</parameter>\n</function>\n</tool_call>",
        '[TOOL_CALLS][{"name": "notify", "arguments": {}}]',
        '{"name": "notify", "parameters": {"message": "Hi"}}',
        f"```json\n{JSON_CALL}\n```",
        f"I will notify you.\n{JSON_CALL}",
        f"[{JSON_CALL}]",
        f"<tools>\n{JSON_CALL}\n</tools>",
        '{"arguments": {}, "name": "notify"}\n</tool_call>',
        '<minimax:tool_call><invoke name="notify"></invoke></minimax:tool_call>',
        f"{DEEPSEEK_TOKEN.format('call▁begin')}notify{DEEPSEEK_TOKEN.format('sep')}{{}}",
        f"function{DEEPSEEK_TOKEN.format('sep')}notify\n```json\n{{}}\n```{DEEPSEEK_TOKEN.format('call▁end')}",
        "<|tool_call_begin|>functions.notify:0<|tool_call_argument_begin|>{}",
        "<|channel|>commentary to=functions.notify <|constrain|>json<|message|>{}",
        '[notify(message="Hi")]',
    ],
)
def test_an_unparsed_tool_call_is_retried(deployment, agent, model, text):
    model.text = text
    agent()
    assert deployment.list_statuses("watch") == ["pending"]
    assert "which the server did not parse" in deployment.list_events("watch")[0]["reason"]


@pytest.mark.parametrize(
    "reply",
    [
        create_completion("\n\n"),
        create_completion("<think>Let me see.</think>\n\n"),
        create_completion("<think>Let me"),
        create_completion("I will notify you.", "tool_calls"),
    ],
    ids=["white-space", "thinking", "unclosed-thinking", "missing-tool-call"],
)
def test_a_reply_without_output_is_requested_again(deployment, agent, model, reply):
    model.replies = [reply]
    agent()
    assert get_latest_attempt(deployment)["output"] == model.text


def test_a_reply_that_gemini_stops_for_another_reason_is_retried(deployment, model):
    deployment.write_env(
        BOT0_MODEL="google:gemini-3.8-flash", GOOGLE_API_KEY="key", GOOGLE_GEMINI_BASE_URL=model.url
    )
    candidate = {"content": {"role": "model", "parts": [{"text": "The first"}]}, "finishReason": "OTHER"}
    model.replies = [(200, {"candidates": [candidate]}, {})]
    enqueue_events(store_trigger(response_prompt="Go."), 1)
    process_events()
    assert "cut off (OTHER)" in deployment.list_events("watch")[0]["reason"]


def test_a_model_can_correct_an_unparsed_tool_call(deployment, agent, model):
    model.replies = [create_completion(UNPARSED_CALL)]
    agent()
    assert "it did not run" in model.prompts[1]
    assert get_latest_attempt(deployment)["output"] == model.text


@pytest.mark.parametrize(
    "text",
    [
        f"The log has:\n```\n{UNPARSED_CALL}\n```",
        "It is about the <tool_call> tag.",
        '{"name": "Ada", "arguments": 2}',
        'I called notify(message="Hi"), and the "notify" tool sent it.',
        '[{"name": "notify", "description": "Sends a message"}]',
        'The form has <input name="notify"> and <b>notify</b>.',
        f"The call was `{JSON_CALL}`.",
        "notify",
        "The log has a <think> tag.",
    ],
)
def test_an_output_may_quote_tool_call_markup(deployment, agent, model, text):
    model.text = text
    agent()
    assert deployment.list_statuses("watch") == ["completed"]


@pytest.mark.parametrize("reply", [{"choices": []}, {"choices": "what"}, "<html>", [1]])
def test_a_malformed_reply_is_retried(deployment, agent, model, reply):
    model.replies = [(200, reply, {"Content-Type": "application/json"})]
    agent()
    [event] = deployment.list_events("watch")
    assert event["status"] == "pending"
    assert event["reason"].startswith("local:stub: ")
    deployment.skip_backoff()
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
