"""Detects that Ollama truncated a prompt, which it does with status 200 and no other sign than the usage.

It drops the oldest messages until the prompt fits its context window, and then cuts the front of the last.
"""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic_ai import ModelMessage, ModelResponse, ThinkingPart

from bot0_dagster.agent.llm.token_estimates import estimate_text_tokens, iter_contents
from bot0_dagster.agent.providers import model_factory
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.providers import PROVIDERS, ModelChoice

_DEFAULT_PORT = urlsplit(PROVIDERS["ollama"].default_url or "").port
_FINGERPRINT = "fp_ollama"
_SMALLEST_DEFAULT_WINDOW = 2048
# No tokenizer is expected to need less than this share of the estimate for ASCII text.
_LOWER_BOUND_RATIO = 0.6


def is_ollama(choice: ModelChoice) -> bool:
    return choice.provider == "ollama" or urlsplit(choice.base_url or "").netloc.endswith(f":{_DEFAULT_PORT}")


async def is_prompt_truncated(
    choice: ModelChoice,
    reply: ModelResponse,
    estimated_tokens: int,
    measured_tokens: int,
    unmeasured_messages: Sequence[ModelMessage],
) -> bool:
    """`measured_tokens` is the reported size of the prompt before `unmeasured_messages` were added to it."""
    has_fingerprint = (reply.provider_details or {}).get("fingerprint") == _FINGERPRINT
    if not (has_fingerprint or is_ollama(choice)):
        return False
    reported_tokens = reply.usage.input_tokens
    window = await _fetch_context_window(choice) if has_fingerprint else None
    if window and reported_tokens >= window - 1:
        return True
    return estimated_tokens > (window or _SMALLEST_DEFAULT_WINDOW) and (
        reported_tokens < measured_tokens + _estimate_lower_bound(unmeasured_messages)
    )


async def _fetch_context_window(choice: ModelChoice) -> int | None:
    """Return the window with which the model is loaded, or None if the server does not list it."""
    from openai import OpenAIError

    client = model_factory.get_model(choice).client  # type: ignore[attr-defined]
    with suppress(OpenAIError, LookupError, TypeError):
        url = str(client.base_url.join("../api/ps"))
        loaded: Json = await client.get(url, cast_to=object, options={"timeout": 5})
        for model in loaded["models"]:
            if model["name"].lower().removesuffix(":latest") == choice.name.lower().removesuffix(":latest"):
                return int(model["context_length"])
    return None


def _estimate_lower_bound(messages: Sequence[ModelMessage]) -> float:
    """Leave out what tokenizers and chat templates differ most on: non-ASCII, indentation and reasoning."""
    parts = (part for message in messages for part in message.parts if not isinstance(part, ThinkingPart))
    texts = [item for part in parts for item in iter_contents(part) if isinstance(item, str)]
    text = " ".join(texts + [getattr(message, "instructions", None) or "" for message in messages])
    return _LOWER_BOUND_RATIO * estimate_text_tokens(
        b" ".join(text.encode("ascii", "ignore").split()).decode()
    )
