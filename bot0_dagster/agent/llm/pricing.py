"""What a model request costs: the amount that its server reports, else the price published for its URL."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from cachetools import TTLCache
from genai_prices import calc_price
from pydantic_ai import ModelResponse, RequestUsage

from bot0_dagster.agent.providers.model_factory import find_host_id
from bot0_dagster.db import reported_prices
from bot0_dagster.models.providers import PROVIDERS, ModelChoice
from bot0_dagster.models.spend import Unit

# A reported cost is one total. This typical ratio of output price to input price splits it into two rates.
_OUTPUT_PRICE_RATIO = 5

_reported_rates: TTLCache[ModelChoice, Decimal | None] = TTLCache(maxsize=32, ttl=5)


@dataclass(frozen=True)
class Rates:
    """The amount of `unit` that one token costs."""

    unit: Unit
    input: Decimal
    output: Decimal

    def compute_amount(self, input_tokens: int, output_tokens: int) -> Decimal:
        return input_tokens * self.input + output_tokens * self.output


TOKEN_RATES = Rates("tokens", Decimal(1), Decimal(1))


async def get_rates(choice: ModelChoice, input_tokens: int) -> Rates:
    """Return the published rates, else those derived from reported costs, else TOKEN_RATES."""
    if published := get_published_rates(choice, input_tokens):
        return published
    try:
        rate = _reported_rates[choice]
    except KeyError:
        rate = await asyncio.to_thread(reported_prices.get_input_rate, choice.compute_digest(choice.name))
        _reported_rates[choice] = rate
    return Rates("usd", rate, rate * _OUTPUT_PRICE_RATIO) if rate else TOKEN_RATES


def get_published_rates(choice: ModelChoice, input_tokens: int) -> Rates | None:
    """Rates rise with the size of the input, which is rounded up to a power of two for the cache."""
    return _find_published_rates(choice, 1 << max(input_tokens, 65_535).bit_length())


async def compute_cost(choice: ModelChoice, reply: ModelResponse, rates: Rates) -> Decimal | None:
    """Return the reply's cost in dollars, or None if it counts in tokens."""
    usage, reported = reply.usage, _get_reported_cost(reply)
    if reported and not get_published_rates(choice, usage.input_tokens):
        rate = reported / (usage.input_tokens + _OUTPUT_PRICE_RATIO * usage.output_tokens)
        if rates is TOKEN_RATES or rate > rates.input:
            await asyncio.to_thread(
                reported_prices.raise_input_rate, choice.compute_digest(choice.name), rate
            )
            _reported_rates.pop(choice, None)
    if rates is TOKEN_RATES:
        return reported or None
    if reported is not None:
        return reported
    if provider_id := _get_pricing_provider(choice):
        with suppress(LookupError, ValueError):
            return calc_price(usage, reply.model_name or choice.name, provider_id=provider_id).total_price
    return rates.compute_amount(usage.input_tokens, usage.output_tokens)


def _get_reported_cost(reply: ModelResponse) -> Decimal | None:
    if reply.usage.cost is not None:
        return reply.usage.cost
    cost = (reply.provider_details or {}).get("cost")
    return Decimal(str(cost)) if isinstance(cost, int | float) and 0 <= cost < math.inf else None


def _get_pricing_provider(choice: ModelChoice) -> str | None:
    """An unknown URL counts as a proxy under a hosted provider's prefix, and otherwise as a free server."""
    is_hosted = PROVIDERS[choice.provider].is_hosted
    return find_host_id(choice.base_url) or (choice.provider if is_hosted else None)


@lru_cache(maxsize=128)
def _find_published_rates(choice: ModelChoice, input_tokens: int) -> Rates | None:
    if provider_id := _get_pricing_provider(choice):
        with suppress(LookupError):
            usage = RequestUsage(input_tokens=input_tokens, output_tokens=1000)
            price = calc_price(usage, choice.name, provider_id=provider_id)
            if price.output_price:
                return Rates("usd", price.input_price / input_tokens, price.output_price / 1000)
    return None
