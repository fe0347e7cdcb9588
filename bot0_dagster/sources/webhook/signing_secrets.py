"""The secrets of webhook triggers: generated and stored by bot0, or read from variables."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from bot0_dagster.config import get_settings
from bot0_dagster.db import webhooks
from bot0_dagster.sources.webhook.schemes import SCHEMES


def read_secret_variables(names: Iterable[str]) -> list[str]:
    """Return the value of each variable in `names`. A blank one counts as not set."""
    return [value for name in names if (value := get_settings().get_variable(name)) and not value.isspace()]


def generate_secret(trigger_id: UUID, scheme_name: str, overlap: timedelta = timedelta(0)) -> str:
    """Store and return a new secret. The previous one stays valid for `overlap`."""
    secret = SCHEMES[scheme_name].generate_secret()
    webhooks.replace_secret(trigger_id, secret, overlap)
    return secret


def delete_generated_secrets(trigger_id: UUID) -> None:
    webhooks.replace_secret(trigger_id, None, timedelta(0))
