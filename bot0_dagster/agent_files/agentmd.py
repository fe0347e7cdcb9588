"""Every way in which Agentmd's format differs from the option declarations.

`expand_shorthands` rewrites Agentmd's syntax, which any file may use. `apply_defaults` adds its defaults and
its rules, which a file with `dialect: bot0` does not have. Both edit the entries in place.
"""

import math
import os
import re
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import batched
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bot0_dagster.agent_files import frontmatter, keys
from bot0_dagster.agent_files.discovery import MEMORY_SUFFIX
from bot0_dagster.agent_files.keys import CASE_INSENSITIVE, Entries, KeyGroup
from bot0_dagster.common import durations, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import expand_user_path, read_user_file
from bot0_dagster.config import get_agentmd_directory
from bot0_dagster.errors import FieldError, wrap_field_errors
from bot0_dagster.models.agent_file import DEFAULT_MAX_AGENT_DEPTH
from bot0_dagster.models.options import Fields
from bot0_dagster.models.policies import YEAR_SECONDS
from bot0_dagster.models.providers import PROVIDERS
from bot0_dagster.models.response import HistoryLevel

_OPENROUTER_URL = "https://openrouter.ai/api/v1"
_RESERVED_ALIASES = ("workspace", "skill_dir", "today", "now", "agents", "tools", "skills")
_DEFAULT_TIMEOUT_SECONDS = 300
# `null` lifts each of these limits to its maximum. The daily budget still applies.
_MAX_LIMITS = {
    "settings.max_tool_calls": 10_000,
    "settings.max_execution_tokens": 10**9,
    "settings.timeout": 86400,
    "confirm_timeout": YEAR_SECONDS,
}


def _to_list(value: Json) -> Json:
    return [] if value is None else value if isinstance(value, list | dict) else [value]


def _to_history_level(value: Json) -> Json:
    """YAML parses an unquoted `off` as false."""
    return "off" if value is False else keys.to_lowercase(value)


class ModelKeys(KeyGroup):
    provider: Annotated[str, CASE_INSENSITIVE]
    name: str
    base_url: str | None = None
    url: str | None = None
    api_key_env: str | None = None
    stream_usage: bool = True


class PathKeys(KeyGroup):
    path: str = Field(min_length=1)
    description: str = ""
    read_only: bool = False
    alias: str | None = None


class TriggerKeys(KeyGroup):
    every: str | None = None
    read_only: bool = False


class ConfigDefaults(KeyGroup):
    """The `defaults` in Agentmd's config.yaml."""

    provider: str | None = None
    model: str | None = None
    history: Annotated[HistoryLevel | None, BeforeValidator(_to_history_level)] = None
    confirm_tools: Annotated[list[str], BeforeValidator(_to_list)] = []
    on_pending: Literal["skip", "parallel"] = "skip"
    confirm_timeout: str | None = None
    max_agent_depth: int = DEFAULT_MAX_AGENT_DEPTH

    temperature: Decimal | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    timeout: str | None = None
    max_tool_calls: int | None = Field(default=None, gt=0)
    max_execution_tokens: int | None = Field(default=None, gt=0)
    max_cost_usd: Decimal | None = None
    loop_detection: bool = True


KEYS = (
    "tools",
    *(f"model.{key}" for key in ModelKeys.list_keys()),
    *(f"paths.{key}" for key in PathKeys.list_keys()),
    *(f"trigger.{key}" for key in TriggerKeys.list_keys()),
)


@dataclass
class Translation:
    """An agent file's entries, on their way from Agentmd's form to the declared keys."""

    entries: Entries
    workspace: Path
    kind: str
    # The values for `AgentFile`.
    file_fields: Fields = field(default_factory=dict)
    # The key as written, by the declared key that replaced it.
    written_keys: dict[str, str] = field(default_factory=dict)

    def replace_key(self, written_key: str, key: str, value: Json) -> None:
        del self.entries[written_key]
        self.entries[key], self.written_keys[key] = value, written_key


def get_config_path() -> Path:
    return get_agentmd_directory() / "config.yaml"


def read_memory_sections(agent_path: Path) -> list[tuple[str, str]]:
    """Return each heading and its content from the file in which Agentmd keeps the agent's memory."""
    if not (path := agent_path.with_suffix(MEMORY_SUFFIX)).is_file():
        return []
    _, *parts = re.split(r"(?m)^# +(.+?) *$", read_user_file(path, limits.MB))
    return [(heading, content.strip()) for heading, content in batched(parts, 2, strict=True)]


def expand_shorthands(translation: Translation) -> None:
    entries = translation.entries
    if "id" in entries:
        raise FieldError("id", "Remove id: the file's name is the agent's.")
    if "tools" in entries:
        key = "built_in_tools" if isinstance(entries["tools"], bool) else "custom_tools"
        if key in entries:
            raise FieldError("tools", f"tools is another name for {key}. Remove one of them.")
        translation.replace_key("tools", key, entries["tools"])
    if "history" in entries:
        entries["history"] = _to_history_level(entries["history"])
    if isinstance(entries.get("model"), dict):
        entries |= keys.flatten_mapping(entries["model"], "model.")
        _set_model(translation, ModelKeys.from_entries(entries, "model."))
    _expand_interval(translation)
    _expand_paths(translation)


def apply_defaults(translation: Translation) -> None:
    entries, (defaults, default_settings) = translation.entries, _read_config(translation.workspace)
    if entries.get("model") is None and defaults.provider and defaults.model:
        _set_model(translation, ModelKeys(provider=defaults.provider, name=defaults.model))
    translation.file_fields.setdefault("skip_while_waiting", defaults.on_pending == "skip")
    translation.file_fields["max_agent_depth"] = defaults.max_agent_depth
    if entries.get("history") is None:
        # The conversation about one event is of no use for the next, and would carry outside content into it.
        has_history = translation.kind in ("manual", "schedule")
        entries["history"] = (defaults.history or "low") if has_history else "off"
    for key, default_tools in (("confirm", defaults.confirm_tools), ("auto_approve", [])):
        if isinstance(tools := _to_list(entries.get(key)), list):
            entries[key] = [
                "*" if keys.to_lowercase(tool) == "all" else tool for tool in default_tools + tools
            ]
    entries.setdefault("strict_confirm", False)
    if entries.get("command"):
        entries.pop("prompt", None)
    entries |= {"settings.timeout": _DEFAULT_TIMEOUT_SECONDS} | default_settings | entries
    _normalize_limits(entries)
    _add_default_paths(entries)


def _expand_interval(translation: Translation) -> None:
    entries, kind = translation.entries, translation.kind
    interval = TriggerKeys.from_entries(entries, "trigger.").every
    has_schedule = "trigger.cron" in keys.get_declarations(kind)
    if (has_schedule or interval) and bool(interval) == bool(entries.get("trigger.cron")):
        raise FieldError("trigger", f"A {kind} trigger needs either every or cron.")
    if interval:
        translation.replace_key("trigger.every", "trigger.cron", f"@every {interval}")


def _expand_paths(translation: Translation) -> None:
    """`paths` is a path, a list or a mapping from aliases. Each item is a path, or holds `PathKeys`."""
    entries, items = translation.entries, []
    value = _to_list(entries.get("paths"))
    for alias, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        if alias is not None and (
            not re.fullmatch("[a-z][a-z0-9_]*", str(alias)) or alias in _RESERVED_ALIASES
        ):
            problem = "is reserved, or is not lowercase letters, digits and underscores"
            raise FieldError("paths", f"Bad paths: {alias!r} {problem}.")
        item_entries = keys.flatten_mapping(item if isinstance(item, dict) else {"path": item}, "paths.")
        # They stay among the entries for the check for unknown keys.
        entries |= item_entries
        items.append(
            PathKeys.from_entries(item_entries | ({"paths.alias": alias} if alias else {}), "paths.")
        )
    entries["paths"] = [item.path for item in items if not item.read_only]
    _extend_list(entries, "read_only_paths", [item.path for item in items if item.read_only])
    aliased = {item.alias: item for item in items if item.alias}
    translation.file_fields |= {
        "aliases": {
            alias: os.path.normpath(expand_user_path(translation.workspace, item.path))
            for alias, item in aliased.items()
        },
        "alias_notes": {alias: item.description for alias, item in aliased.items() if item.description},
    }


def _add_default_paths(entries: Entries) -> None:
    """An agent may use the paths that it watches, and the whole workspace if it declares no paths."""
    if not (entries["paths"] or entries["read_only_paths"]):
        entries["paths"] = ["."]
    is_read_only = TriggerKeys.from_entries(entries, "trigger.").read_only
    key, watched = "read_only_paths" if is_read_only else "paths", _to_list(entries.get("trigger.paths"))
    _extend_list(entries, key, [path for path in watched if path not in entries[key]])


def _extend_list(entries: Entries, key: str, items: list[Json]) -> None:
    if not isinstance(existing := _to_list(entries.get(key)), list):
        raise FieldError(key, f"Bad {key}: it must be a list.")
    entries[key] = existing + items


def _normalize_limits(entries: Entries) -> None:
    for key in ("settings.timeout", "confirm_timeout"):
        if key in entries:
            entries[key] = _parse_timeout(key, entries[key])
    entries |= {
        key: maximum for key, maximum in _MAX_LIMITS.items() if key in entries and entries[key] is None
    }


def _parse_timeout(key: str, value: Json) -> int | None:
    """Return whole seconds, rounded up. None, 0 and `none` mean no timeout."""
    if value is None or keys.to_lowercase(value) == "none":
        return None
    with wrap_field_errors(key):
        return math.ceil(durations.parse_duration(str(value), default_unit="s")) or None


def _set_model(translation: Translation, model: ModelKeys) -> None:
    """A provider that bot0 does not know is taken to implement OpenAI's protocol, as `local` does."""
    provider, key_variable = model.provider, model.api_key_env
    url = model.base_url or model.url or (_OPENROUTER_URL if provider == "openrouter" else None)
    if provider not in PROVIDERS:
        if not url:
            raise FieldError(
                "model", f"The provider must be one of {', '.join(PROVIDERS)}, or have a base_url."
            )
        provider, key_variable = "local", key_variable or f"{provider.upper().replace('-', '_')}_API_KEY"
    if url and provider in ("local", "ollama", "openai") and not url.rstrip("/").endswith("/v1"):
        url = f"{url.rstrip('/')}/v1"
    translation.entries["model"] = f"{provider}:{model.name}"
    translation.file_fields |= {
        "base_url": url,
        "api_key_env": key_variable,
        "stream_usage": model.stream_usage,
    }


def _read_config(workspace: Path) -> tuple[ConfigDefaults, Entries]:
    """Return the defaults in Agentmd's config.yaml if it names `workspace`, and the limits among them."""
    if not (path := get_config_path()).is_file():
        return ConfigDefaults(), {}
    config = frontmatter.parse_yaml(path, read_user_file(path, limits.MB))
    if (
        expand_user_path(Path(), str(config.values.get("workspace", "~/agentmd"))).resolve()
        != workspace.resolve()
    ):
        return ConfigDefaults(), {}
    with config.locate_errors():
        entries = keys.flatten_mapping(config.values.get("defaults"), "defaults.")
        defaults = ConfigDefaults.from_entries(entries, "defaults.")
        values = vars(defaults) | {"timeout": _parse_timeout("defaults.timeout", defaults.timeout)}
        confirm_timeout = _parse_timeout("defaults.confirm_timeout", defaults.confirm_timeout)
    settings = {
        f"settings.{name}": value
        for name, value in values.items()
        if f"defaults.{name}" in entries and f"settings.{name}" in keys.get_declarations("manual")
    }
    return defaults, settings | ({"confirm_timeout": confirm_timeout} if confirm_timeout else {})
