"""Declares each environment variable that bot0 reads, with its type, default and help."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot0_dagster.common import durations
from bot0_dagster.errors import Bot0Error

LOOPBACK = "127.0.0.1"

_MAX_RETENTION = timedelta(days=36_500)


@dataclass(frozen=True)
class Variable:
    name: str
    help: str
    # As a user would type it. Empty if there is none.
    default: str = ""
    # No detection script gets it, and a command gets it only by naming it.
    is_secret: bool = False
    # The processes of one `bot0 up` must agree on it, so an edit applies from the next start.
    is_startup: bool = False


def _define_field(name: str, help: str, default: str = "", **flags: bool) -> Any:
    field: Any = Field(default or None, alias=name, description=help, repr=not flags.get("is_secret"))
    field.metadata.append(Variable(name, help, default, **flags))
    return field


def split_urls(text: str) -> list[str]:
    """Split at whitespace or commas, but only before a scheme, since a URL may contain a comma."""
    return [url.strip() for url in re.split(r"[\s,]+(?=[A-Za-z0-9]+://)", text) if url.strip()]


# The message of each parser's ValueError follows the variable's name.
def _parse_port(text: str | None) -> int | None:
    if text and not (text.isdecimal() and len(text) <= 5 and 0 < int(text) < 65536):
        raise ValueError(f"must be a port from 1 to 65535, not {text!r}.")
    return int(text) if text else None


def _parse_host(text: str) -> str:
    if re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", text, re.ASCII):
        return text
    with suppress(ValueError):
        return str(ip_address(text))
    raise ValueError(f"must be an IP address or a host name, such as 0.0.0.0, not {text!r}.")


def _parse_public_url(text: str | None) -> str | None:
    if not text:
        return None
    with suppress(ValueError):
        parts = urlsplit(text)
        if re.fullmatch(r"(?i)https?://[^\s?#]+", text) and parts.hostname and parts.port != 0:
            return text.rstrip("/")
    raise ValueError(f"must be an address, such as https://hooks.example.com, not {text!r}.")


def _parse_amount(text: str) -> Decimal:
    if not re.fullmatch(r"\$?(\d{1,30}|\d{1,3}([,_]\d{3}){1,9})(\.\d{1,30})?", text):
        raise ValueError(f"must be a number, such as 20 or 8,000,000, not {text!r}.")
    return Decimal(text.removeprefix("$").replace(",", ""))


def _parse_retention(text: str) -> timedelta:
    try:
        return min(timedelta(seconds=durations.parse_whole_seconds(text)), _MAX_RETENTION)
    except Bot0Error as error:
        raise ValueError(f"is invalid: {error}") from None


_Port = Annotated[int, BeforeValidator(_parse_port)]
_Amount = Annotated[Decimal, BeforeValidator(_parse_amount)]
_Retention = Annotated[timedelta, BeforeValidator(_parse_retention)]


class DeclaredSettings(BaseSettings):
    """Every command applies these parsers. `runtime.settings_monitor` adds the slow checks for `bot0 up`."""

    model_config = SettingsConfigDict(
        frozen=True,
        defer_build=True,
        case_sensitive=True,
        env_ignore_empty=True,
        enable_decoding=False,
        hide_input_in_errors=True,
    )

    home: Path = _define_field(
        "BOT0_HOME",
        "The directory for data and logs. Default: the user's data directory, such as ~/.local/share/bot0.",
        is_startup=True,
    )
    database_url: str | None = _define_field(
        "BOT0_DATABASE_URL",
        "Your own Postgres, 14 or later, in UTF8. Default: the embedded server.",
        is_secret=True,
        is_startup=True,
    )
    host: Annotated[str, BeforeValidator(_parse_host)] = _define_field(
        "BOT0_HOST", "The address on which the gateway listens, with plain HTTP.", LOOPBACK, is_startup=True
    )
    port: _Port = _define_field("BOT0_PORT", "The gateway's port.", "8700", is_startup=True)
    hooks_port: Annotated[int | None, BeforeValidator(_parse_port)] = _define_field(
        "BOT0_HOOKS_PORT", "A second port of the gateway, for exposing webhooks only.", is_startup=True
    )
    ui_port: _Port = _define_field("BOT0_UI_PORT", "The port of Dagster's UI.", "8701", is_startup=True)
    address: str | None = _define_field(
        "BOT0_ADDRESS", "The HOST[:PORT] at which other daemons reach this one.", is_startup=True
    )
    public_url: Annotated[str | None, BeforeValidator(_parse_public_url)] = _define_field(
        "BOT0_PUBLIC_URL", "The URL at which other machines reach the gateway, for hook URLs and links."
    )
    notify_urls: Annotated[list[str], BeforeValidator(lambda text: split_urls(text or ""))] = _define_field(
        "BOT0_NOTIFY", "The Apprise URLs for notifications, separated by spaces or commas.", is_secret=True
    )

    daily_usd: _Amount = _define_field(
        "BOT0_DAILY_BUDGET", "The dollars that all triggers together may spend in a day.", "20"
    )
    daily_tokens: _Amount = _define_field(
        "BOT0_DAILY_TOKENS", "The tokens that all triggers together may use in a day.", "8000000"
    )
    keep_events: _Retention = _define_field(
        "BOT0_KEEP_EVENTS", "How long to keep completed and cancelled events.", "90d"
    )
    keep_polls: _Retention = _define_field(
        "BOT0_KEEP_POLLS", "How long to keep polls, and Dagster's ticks and runs.", "14d"
    )

    browser: str | None = _define_field("BOT0_BROWSER", "The Chromium executable that detectors use.")
    browser_sandbox: str | None = _define_field(
        "BOT0_BROWSER_SANDBOX", "`off` runs Chromium without its own sandbox.", "on"
    )

    model: str | None = _define_field("BOT0_MODEL", "The default model, as PROVIDER:NAME.")
    model_api_key: str | None = _define_field(
        "BOT0_MODEL_API_KEY", "The API key of the provider `local`.", is_secret=True
    )
    model_base_url: str | None = _define_field(
        "BOT0_MODEL_BASE_URL", "The URL of the provider `local`, an OpenAI-compatible server."
    )
    anthropic_api_key: str | None = _define_field("ANTHROPIC_API_KEY", "Anthropic's key.", is_secret=True)
    anthropic_base_url: str | None = _define_field("ANTHROPIC_BASE_URL", "Replaces Anthropic's URL.")
    openai_api_key: str | None = _define_field("OPENAI_API_KEY", "OpenAI's key.", is_secret=True)
    openai_base_url: str | None = _define_field("OPENAI_BASE_URL", "Replaces OpenAI's URL.")
    google_api_key: str | None = _define_field("GOOGLE_API_KEY", "Google's key.", is_secret=True)
    gemini_api_key: str | None = _define_field(
        "GEMINI_API_KEY", "Google's key, if GOOGLE_API_KEY is not set.", is_secret=True
    )
    google_base_url: str | None = _define_field("GOOGLE_GEMINI_BASE_URL", "Replaces Google's URL.")
    ollama_api_key: str | None = _define_field("OLLAMA_API_KEY", "Ollama's key, if any.", is_secret=True)
    ollama_base_url: str | None = _define_field("OLLAMA_BASE_URL", "Replaces Ollama's URL on localhost.")

    composio_api_key: str | None = _define_field("COMPOSIO_API_KEY", "Composio's key.", is_secret=True)
    composio_base_url: str = _define_field(
        "COMPOSIO_BASE_URL", "Composio's URL.", "https://backend.composio.dev"
    )
    composio_user_id: str | None = _define_field("COMPOSIO_USER_ID", "The operator's user id in Composio.")
    composio_webhook_secret: str | None = _define_field(
        "COMPOSIO_WEBHOOK_SECRET", "The secrets of Composio's webhook, separated by spaces.", is_secret=True
    )


VARIABLES = tuple(
    marker
    for field in DeclaredSettings.model_fields.values()
    for marker in field.metadata
    if isinstance(marker, Variable)
)
PRIVATE_VARIABLES = frozenset(variable.name for variable in VARIABLES if variable.is_secret)
STARTUP_VARIABLES = tuple(variable.name for variable in VARIABLES if variable.is_startup)
