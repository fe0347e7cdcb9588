"""The registry of model providers, and the selection of a trigger's model, URL and key."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from uuid import UUID

from bot0_dagster.config import Settings, get_settings
from bot0_dagster.errors import Bot0Error, NoModelError
from bot0_dagster.models.agent_file import AgentFile
from bot0_dagster.models.execution import ExecutionConfig


@dataclass(frozen=True, kw_only=True)
class Provider:
    # The `module:function` that builds a pydantic-ai model from a ModelChoice. It is imported on first use.
    builder: str
    # The first of these that is set holds the key.
    key_variables: tuple[str, ...]
    url_variable: str
    default_model: str | None = None
    default_url: str | None = None
    # A request with a higher output limit is streamed.
    max_unstreamed_tokens: float = math.inf

    @property
    def is_hosted(self) -> bool:
        """A hosted provider requires a key and has published prices. Any other requires a URL."""
        return self.default_model is not None


PROVIDERS = {
    "anthropic": Provider(
        builder="bot0_dagster.agent.providers.anthropic:build_model",
        key_variables=("ANTHROPIC_API_KEY",),
        url_variable="ANTHROPIC_BASE_URL",
        default_model="claude-sonnet-5-6",
        # Its SDK requires a stream for a reply that may take longer than the HTTP timeout.
        max_unstreamed_tokens=16_384,
    ),
    "openai": Provider(
        builder="bot0_dagster.agent.providers.openai:build_model",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        default_model="gpt-6.1-terra",
    ),
    "google": Provider(
        builder="bot0_dagster.agent.providers.google:build_model",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url_variable="GOOGLE_GEMINI_BASE_URL",
        default_model="gemini-3.8-flash",
    ),
    "ollama": Provider(
        builder="bot0_dagster.agent.providers.openai_compatible:build_model",
        key_variables=("OLLAMA_API_KEY",),
        url_variable="OLLAMA_BASE_URL",
        default_url="http://localhost:11434/v1",
    ),
    "local": Provider(
        builder="bot0_dagster.agent.providers.openai_compatible:build_model",
        key_variables=("BOT0_MODEL_API_KEY",),
        url_variable="BOT0_MODEL_BASE_URL",
    ),
}


@dataclass(frozen=True)
class ModelChoice:
    provider: str
    name: str
    base_url: str | None
    api_key: str | None = field(repr=False)
    # True once the server has rejected `max_completion_tokens`, the field that replaced `max_tokens`.
    needs_max_tokens_field: bool = False

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    def compute_digest(self, *scope: object) -> UUID:
        """Return an id for the provider, URL, key and `scope`, which can be stored in place of the key."""
        identity = (self.provider, self.base_url, self.api_key, *map(str, scope))
        return UUID(bytes=hashlib.sha256(repr(identity).encode()).digest()[:16])


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    if provider.lower() not in PROVIDERS or not name:
        raise Bot0Error(f"Model {model!r} must be provider:name, with one of {', '.join(PROVIDERS)}.")
    return provider.lower(), name


def get_response_model(config: ExecutionConfig) -> ModelChoice:
    return choose_model(config.agent.response_model, get_settings(), config.file)


def choose_model(override: str | None, settings: Settings, file: AgentFile | None = None) -> ModelChoice:
    """Select `override`, else BOT0_MODEL, else the default model of the only provider that has a key."""
    try:
        provider_name, name = split_model(
            override or settings.get_variable("BOT0_MODEL") or _get_default_model(settings)
        )
    except Bot0Error as error:
        raise NoModelError(str(error)) from None
    provider = PROVIDERS[provider_name]
    key = _get_api_key(provider, settings)
    url = settings.get_variable(provider.url_variable) or provider.default_url
    if file and override:
        url = file.base_url or url
        if not url and provider_name == "local" and file.dialect == "agentmd":
            url = PROVIDERS["ollama"].default_url
        # A key meant for one server must not go to another.
        if file.api_key_env or (file.base_url and provider_name == "local"):
            provider = replace(provider, key_variables=(file.api_key_env or "LOCAL_API_KEY",))
            key = _get_api_key(provider, settings)
    if provider.is_hosted and not key:
        raise NoModelError(f"{provider_name}:{name} needs {provider.key_variables[0]} in .env.")
    if not provider.is_hosted and not url:
        raise NoModelError(f"{provider_name}:{name} needs {provider.url_variable} in .env.")
    return ModelChoice(provider_name, name, url, key)


def _get_api_key(provider: Provider, settings: Settings) -> str | None:
    return next(filter(None, map(settings.get_variable, provider.key_variables)), None)


def _get_default_model(settings: Settings) -> str:
    defaults = [
        f"{name}:{provider.default_model}"
        for name, provider in PROVIDERS.items()
        if provider.is_hosted and _get_api_key(provider, settings)
    ]
    if len(defaults) > 1:
        raise NoModelError(f"Several providers have keys. Set BOT0_MODEL in .env, such as {defaults[0]}.")
    if not defaults:
        raise NoModelError("No model is configured. Put a provider's key, or BOT0_MODEL, in .env.")
    return defaults[0]
