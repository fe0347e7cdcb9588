"""The parameters of the `trigger` tool, derived from the option declarations and the source registry.

A model reads the schema with every request, so it has no titles and no bounds. An error states a bound.
"""

import json
from collections import defaultdict
from decimal import Decimal
from functools import cache

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Declaration
from bot0_dagster.sources import registry

type Schema = dict[str, Json]

# The tool's name for an option, where it differs from the field's.
PARAMETER_NAMES = {
    "composio_slug": "trigger_slug",
    "composio_config": "trigger_config",
    "daemon": "target_daemon",
}
JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    list: "array",
    dict: "object",
}
# The type and description of each parameter that is not an option, or that has a meaning of its own here.
OWN_PARAMETERS: dict[str, tuple[type, str]] = {
    "trigger": (str, "The name or id of an existing trigger."),
    "name": (str, "For a new one: lowercase letters, digits and hyphens."),
    "initial_state": (dict, "Without this, a seeding poll takes what is there as already seen."),
    "reseed": (bool, "When the source changes: true discards the state, and false keeps it."),
    "trigger_slug": (str, "A slug from list_native_types."),
    "trigger_config": (dict, "That type's config."),
    "target_daemon": (str, "An id, name or alias from network."),
    "toolkit": (str, "A Composio service, such as gmail."),
    "query": (str, "For search_tools."),
    "event": (str, "For replay: one event's id, in place of a trigger's failed and held events."),
    "resolve": (str, "For notes: the id of one that has been dealt with."),
    "dismiss": (str, "For notes: the id of one that needs no action."),
}
# These placeholders say nothing that the type and the description do not.
_PLAIN_METAVARS = (
    *("", "TEXT", "N", "NAME", "ID", "PATH", "FILE", "DIRECTORY", "URL", "URL...", "TOOL", "HOST", "CMD"),
    *("EXPR", "TZ", "VARIABLE"),
)


@cache
def get_file_parameters() -> dict[str, Declaration]:
    """Return each option whose value is a file's text, by the name of the parameter for the file's path."""
    declarations = registry.list_declarations()
    return {f"{item.name}_path": item for item in declarations if item.option.syntax is syntax.FILE_CONTENT}


@cache
def build_option_properties() -> dict[str, Schema]:
    """Return the schema of each parameter that is part of a definition."""
    declarations: defaultdict[str, defaultdict[str, list[Declaration]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for declaration in registry.list_declarations():
        name = PARAMETER_NAMES.get(declaration.name, declaration.name)
        declarations[declaration.parent][name].append(declaration)
    properties = {
        parent: {name: _build_property(variants) for name, variants in options.items()}
        for parent, options in declarations.items()
    }
    nested = {
        parent: {
            "type": "object",
            "properties": {"kind": _build_kind_property(parent)} | options,
            "additionalProperties": False,
        }
        for parent, options in properties.items()
        if parent
    }
    path_property = {"type": "string", "description": "Absolute, or relative to the workspace."}
    paths = dict.fromkeys(get_file_parameters(), path_property)
    return {"type": _build_kind_property("")} | nested | paths | properties[""]


def build_schema(actions: list[str]) -> Schema:
    own = {
        name: {"type": JSON_TYPES[value_type], "description": description}
        for name, (value_type, description) in OWN_PARAMETERS.items()
    }
    properties = {"action": {"type": "string", "enum": actions}} | own | build_option_properties() | own
    return {"type": "object", "properties": properties, "required": ["action"], "additionalProperties": False}


def _build_kind_property(parent: str) -> Schema:
    """Return the schema of `type`, or of the `kind` inside the object `parent`."""
    sources = [source for source in registry.list_source_classes() if source.parent_field == parent]
    summaries = {source.kind if parent else source.trigger_type: source.summary for source in sources}
    description = " ".join(f"{name}: {summary}" for name, summary in summaries.items())
    types = summaries if parent else [source.trigger_type for source in registry.list_source_classes()]
    return {"type": "string", "enum": list(dict.fromkeys(types)), "description": description}


def _build_property(variants: list[Declaration]) -> Schema:
    """`variants` holds each kind's declaration of one option name."""
    declaration, types = variants[0], _list_json_types(variants)
    schema: Schema = {"type": types[0] if len(types) == 1 else types}
    choices = dict.fromkeys(choice for variant in variants for choice in variant.choices)
    enum = {"enum": list(choices)} if all(variant.choices for variant in variants) else {}
    schema |= {"items": {"type": "string"} | enum} if "array" in types else enum
    if declaration.default and declaration.value_type in (int, float, Decimal):
        # The name of a limit has its unit, so the default describes it well enough.
        return schema | {"default": json.loads(exact_json.dumps(declaration.default))}
    if declaration.default and "array" not in types:
        schema["default"] = declaration.default
    return schema | {"description": " ".join(map(_describe_option, variants))}


def _list_json_types(variants: list[Declaration]) -> list[str]:
    types, field = [JSON_TYPES[variant.value_type] for variant in variants], variants[0].field
    if "array" in types and not all(variant.is_repeatable for variant in variants):
        types.append("string")
    if field.default is None:
        types.append("null")
    return list(dict.fromkeys(types))


def _describe_option(declaration: Declaration) -> str:
    """Prefix the help with the kinds that have the option and with its format, unless they are obvious."""
    option, kinds = declaration.option, registry.list_kinds_with(declaration)
    sources = [
        source for source in registry.list_source_classes() if declaration.parent in ("", source.parent_field)
    ]
    parts = []
    if 0 < len(kinds) <= len(sources) // 2 and not declaration.name.startswith(tuple(kinds)):
        parts.append(f"({', '.join(kinds)})")
    if option.metavar not in _PLAIN_METAVARS and not (option.syntax or declaration.choices):
        parts.append(option.metavar)
    return " ".join([*parts, option.help.partition(" Default: ")[0]])
