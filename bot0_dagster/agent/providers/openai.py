"""OpenAI's Responses API, or Chat Completions at another base URL."""

from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel

from bot0_dagster.agent.providers import openai_compatible
from bot0_dagster.agent.providers.schema_cache import SchemaCacheMixin
from bot0_dagster.models.providers import ModelChoice


class _ResponsesModel(SchemaCacheMixin, OpenAIResponsesModel):
    pass


def build_model(choice: ModelChoice) -> Model:
    chat_model = openai_compatible.build_model(choice)
    # Only OpenAI's URL is certain to have the Responses API, but its newer models accept tools only there.
    needs_responses_api = not choice.base_url or chat_model.profile.get(
        "openai_chat_function_tools_require_reasoning_off"
    )
    if needs_responses_api and isinstance(chat_model, openai_compatible.GenericChatModel):
        assert chat_model.provider
        return _ResponsesModel(choice.name, provider=chat_model.provider)
    return chat_model
