"""Builds and caches pydantic-ai models. A provider's SDK is slow to import, so it is loaded on first use."""

import os
import pkgutil
from contextlib import suppress
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from pydantic_ai.models import Model

from bot0_dagster.common import network_environment
from bot0_dagster.models.providers import PROVIDERS, ModelChoice


def get_model(choice: ModelChoice) -> Model:
    """Return a model that reuses its connections. It never retries: the whole attempt is retried."""
    return _build_model(choice, os.environ.get(network_environment.EXPORT_RECORD))


@lru_cache(maxsize=32)
def _build_model(choice: ModelChoice, _network_exports: str | None) -> Model:
    """An HTTP client reads the proxy and certificate variables once, so they are part of the cache key."""
    model: Model = pkgutil.resolve_name(PROVIDERS[choice.provider].builder)(choice)
    return model


@lru_cache(maxsize=32)
def find_host_id(base_url: str | None) -> str | None:
    """Return the genai-prices id of the hosted provider at `base_url`, or None for any other server."""
    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, base_url).id
    return None
