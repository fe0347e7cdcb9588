"""Google's Gemini API."""

from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from bot0_dagster.agent.providers.schema_cache import SchemaCacheMixin
from bot0_dagster.models.providers import ModelChoice


class _GoogleModel(SchemaCacheMixin, GoogleModel):
    pass


def build_model(choice: ModelChoice) -> Model:
    assert choice.api_key
    return _GoogleModel(
        choice.name, provider=GoogleProvider(api_key=choice.api_key, base_url=choice.base_url)
    )
