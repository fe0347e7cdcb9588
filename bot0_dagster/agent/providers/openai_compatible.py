"""Any server with OpenAI's Chat Completions API: local servers, proxies and other hosted providers."""

from collections.abc import Callable
from typing import override

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.openai import LenientChatCompletion, OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles import DEFAULT_THINKING_TAGS
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai import OpenAIProvider

from bot0_dagster.agent.providers import ollama
from bot0_dagster.agent.providers.model_factory import find_host_id
from bot0_dagster.agent.providers.schema_cache import SchemaCacheMixin
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.providers import ModelChoice

# The hosts for which pydantic-ai has a provider class that takes an OpenAI client.
_HOSTS_WITH_CLASS = (
    "cerebras",
    "deepseek",
    "fireworks",
    "moonshotai",
    "openrouter",
    "ovhcloud",
    "together",
    "zai",
)


class _ChatModel(SchemaCacheMixin, OpenAIChatModel):
    @override
    def validate_completion(self, response: ChatCompletion) -> LenientChatCompletion:
        """Treat an unclosed `<think>` block as thinking. pydantic-ai does that only in a stream."""
        completion = super().validate_completion(response)
        start_tag, end_tag = self.profile.get("thinking_tags", DEFAULT_THINKING_TAGS)
        for choice in completion.choices:
            content = choice.message.content or ""
            if content.lstrip().startswith(start_tag) and end_tag not in content:
                choice.message.content = content + end_tag
        return completion


class _GenericStream(OpenAIStreamedResponse):
    @override
    def _map_chunk_provider_details(self, chunk: ChatCompletionChunk) -> dict[str, Json]:
        return _get_details(chunk)


class GenericChatModel(_ChatModel):
    """Keeps two fields of a reply that pydantic-ai drops: the cost and the fingerprint."""

    @override
    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Json]:
        return (super()._process_provider_details(response) or {}) | _get_details(response)

    @property
    @override
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _GenericStream


def build_model(choice: ModelChoice) -> Model:
    # Without an api_key, the client would send OPENAI_API_KEY to this server.
    client = AsyncOpenAI(api_key=choice.api_key or "unused", base_url=choice.base_url, max_retries=0)
    # Without this setting, a stream that is cut off counts as finished.
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    host = find_host_id(choice.base_url)
    if choice.needs_max_tokens_field or host not in (None, "openai", "azure"):
        profile["openai_chat_supports_max_completion_tokens"] = False
    if host in _HOSTS_WITH_CLASS:
        return _build_hosted_model(host, choice.name, client, profile)
    provider_class = OllamaProvider if ollama.is_ollama(choice) else OpenAIProvider
    return GenericChatModel(choice.name, provider=provider_class(openai_client=client), profile=profile)


def _build_hosted_model(host: str, name: str, client: AsyncOpenAI, profile: OpenAIModelProfile) -> Model:
    """Extend the model class that pydantic-ai has for `host`, which knows that host's extra fields."""
    provider = infer_provider_class(host)(openai_client=client)  # type: ignore[call-arg]
    base_class = type(infer_model(f"{host}:{name}", lambda _: provider))
    mixin = _ChatModel if issubclass(base_class, OpenAIChatModel) else SchemaCacheMixin
    model_class: Callable[..., Model] = type(base_class.__name__, (mixin, base_class), {})
    return model_class(name, provider=provider, profile=profile)


def _get_details(response: ChatCompletion | ChatCompletionChunk) -> dict[str, Json]:
    details = {"cost": getattr(response.usage, "cost", None), "fingerprint": response.system_fingerprint}
    return {name: value for name, value in details.items() if value is not None}
