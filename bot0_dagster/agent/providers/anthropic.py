"""Anthropic's Messages API."""

from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from bot0_dagster.agent.providers.schema_cache import SchemaCacheMixin
from bot0_dagster.models.providers import ModelChoice


class _AnthropicModel(SchemaCacheMixin, AnthropicModel):
    pass


def build_model(choice: ModelChoice) -> Model:
    client = AsyncAnthropic(api_key=choice.api_key, base_url=choice.base_url, max_retries=0)
    return _AnthropicModel(choice.name, provider=AnthropicProvider(anthropic_client=client))
