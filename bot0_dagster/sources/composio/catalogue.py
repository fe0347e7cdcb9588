"""Lookups in Composio's catalogue of toolkits, trigger types and tools."""

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress

from cachetools.func import ttl_cache

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import Bot0Error, ComposioError, NotFoundError
from bot0_dagster.sources.composio import client
from bot0_dagster.sources.composio.resources import ToolEntry, TriggerTypeEntry

CACHE_SECONDS = 600
MAX_PAGE_SIZE = 1000

_UNKNOWN_SLUG_STATUSES = (400, 404)


def validate_toolkit(toolkit: str) -> None:
    """Raise NotFoundError, with the nearest slug, if Composio lists no tools for `toolkit`."""
    try:
        if next(iterate_tools(toolkit, page_size=1), None):
            return
    except ComposioError as error:
        if error.status not in _UNKNOWN_SLUG_STATUSES:
            raise
    slugs = []
    with suppress(ComposioError):
        slugs = [item["slug"] for item in client.list_items("toolkits", limit=MAX_PAGE_SIZE)]
    if toolkit not in slugs:
        hint = "".join(f" Did you mean {slug}?" for slug in difflib.get_close_matches(toolkit, slugs, 1))
        raise NotFoundError(f"Unknown toolkit {toolkit!r}.{hint}")


def list_trigger_types(toolkit: str | None) -> list[TriggerTypeEntry]:
    return list(client.list_items("triggers_types", toolkit_slugs=toolkit))


def get_trigger_type(slug: str) -> TriggerTypeEntry:
    try:
        entry: TriggerTypeEntry = client.send_request("GET", "triggers_types", slug)
    except ComposioError as error:
        if error.status not in _UNKNOWN_SLUG_STATUSES:
            raise
        message = f"Composio has no trigger type {slug}. `bot0 native types TOOLKIT` lists them."
        raise NotFoundError(message) from None
    return entry


def validate_config(trigger_type: TriggerTypeEntry, config: dict[str, Json]) -> None:
    """Raise Bot0Error unless `config` satisfies the schema of `trigger_type`, and has no unknown key."""
    from jsonschema import SchemaError, ValidationError, validate

    slug = trigger_type["slug"]
    # jsonschema compares floats, and not Decimals.
    config, schema = json.loads(exact_json.dumps([config, trigger_type.get("config") or {}]))
    properties = schema.get("properties")
    is_closed = properties is not None and not schema.get("additionalProperties")
    if is_closed and (unknown_keys := config.keys() - properties.keys()):
        valid_keys = ", ".join(properties) or "none"
        raise Bot0Error(f"{slug} has no setting {min(unknown_keys)!r}. It has: {valid_keys}.")
    try:
        validate(config, schema)
    except ValidationError as error:
        location = "".join(f"{key}: " for key in error.path)
        raise Bot0Error(f"Bad config for {slug}: {location}{error.message}.") from None
    except SchemaError as error:
        raise ComposioError(f"Composio's schema for {slug} is invalid: {error.message}.", 502) from None


def iterate_tools(
    toolkit: str | None, query: str | None = None, page_size: int = MAX_PAGE_SIZE
) -> Iterator[ToolEntry]:
    return client.list_items("tools", query=query, toolkit_slug=toolkit, limit=page_size)


def has_read_only_tag(tool: ToolEntry) -> bool:
    return "readOnlyHint" in (tool.get("tags") or [])


@ttl_cache(maxsize=1000, ttl=CACHE_SECONDS)
def is_read_only(slug: str, version: str | None) -> bool:
    """Return whether Composio tags that `version` of the tool `slug` as read-only."""
    return has_read_only_tag(client.send_request("GET", "tools", slug, version=version))
