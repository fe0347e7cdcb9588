"""The registry of webhook schemes. The choices and help of `--scheme` derive from it."""

from bot0_dagster.sources.webhook.schemes.base import Scheme
from bot0_dagster.sources.webhook.schemes.github import GitHubScheme
from bot0_dagster.sources.webhook.schemes.slack import SlackScheme
from bot0_dagster.sources.webhook.schemes.standard import StandardScheme
from bot0_dagster.sources.webhook.schemes.stripe import StripeScheme
from bot0_dagster.sources.webhook.schemes.token import TokenScheme

SCHEMES: dict[str, Scheme] = {
    "github": GitHubScheme(),
    "stripe": StripeScheme(),
    "slack": SlackScheme(),
    "standard": StandardScheme(),
    "token": TokenScheme(),
}
