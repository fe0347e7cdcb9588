import pytest

from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.model_stubs import count_words, create_file_reads
from tests.support.servers import create_completion


@pytest.fixture(autouse=True)
def configure_model(deployment, model):
    deployment.write_env(**model.settings)


def emulate_ollama(deployment, model, window):
    """Count a word as a token, and truncate as Ollama does: the oldest messages first, then the last one."""
    deployment.write_env(BOT0_MODEL="ollama:stub", OLLAMA_BASE_URL=f"{model.url}/v1")
    model.routes["/api/ps"] = (200, {"models": [{"name": "stub:latest", "context_length": window}]}, {})

    def reply(request):
        if request.method == "POST":
            system, *messages = request.body["messages"]
            while len(messages) > 1 and count_words([system, *messages]) > window:
                messages.pop(0)
            usage = {"prompt_tokens": min(count_words([system, *messages]), window), "completion_tokens": 9}
            body = model.answer(request)
            return 200, body | {"usage": body["usage"] | usage, "system_fingerprint": "fp_ollama"}, {}

    model.intercept = reply


def get_last_prompt(model):
    return str([request for request in model.requests if request.body][-1].body["messages"])


@pytest.mark.parametrize("word_count", [4100, 15_000])
def test_a_prompt_that_ollama_truncates_fails(deployment, model, word_count):
    emulate_ollama(deployment, model, window=4096)
    enqueue_events(store_trigger(response_prompt="Look."), "word " * word_count)
    process_events()
    assert deployment.list_statuses("watch") == ["failed"]
    assert "OLLAMA_CONTEXT_LENGTH" in deployment.list_events("watch")[0]["reason"]


def test_truncation_is_detected_without_the_list_of_loaded_models(deployment, model):
    deployment.write_env(BOT0_MODEL="ollama:stub", OLLAMA_BASE_URL=f"{model.url}/v1")
    model.replies = [create_completion(usage={"prompt_tokens": 4096})]
    enqueue_events(store_trigger(response_prompt="Look."), "word " * 15_000)
    process_events()
    assert deployment.list_statuses("watch") == ["failed"]


@pytest.mark.parametrize("payload", ["word " * 3000, "Здравствуйте " * 3000], ids=["english", "russian"])
def test_a_prompt_that_fits_ollamas_window_completes(deployment, model, payload):
    emulate_ollama(deployment, model, window=4096)
    enqueue_events(store_trigger(response_prompt="Look."), payload)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]


def test_a_conversation_whose_start_ollama_drops_is_compacted(deployment, model):
    emulate_ollama(deployment, model, window=4096)
    model.script = create_file_reads(deployment, 5)
    enqueue_events(store_trigger(response_prompt="Look.", paths=[str(deployment.source)]), 1)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
    assert len(get_last_prompt(model).split()) < 4096
