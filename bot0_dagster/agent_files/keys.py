"""The keys of an agent file: one for each option declaration, and a few that only a file has.

A key is written here as its dotted path in lowercase, such as `trigger.filters.include`.
"""

from functools import cache
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import FieldError
from bot0_dagster.models.options import Declaration
from bot0_dagster.sources import registry

# YAML values by dotted key.
type Entries = dict[str, Json]


def to_lowercase(value: Json) -> Json:
    return value.strip().lower() if isinstance(value, str) else value


CASE_INSENSITIVE = BeforeValidator(to_lowercase)


class KeyGroup(BaseModel):
    """Keys that are not options, and are validated together."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def list_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def from_entries(cls, entries: Entries, prefix: str = "") -> Self:
        """Validate this group's keys, each preceded by `prefix`. Raise FieldError with the invalid key."""
        values = {key: entries.get(prefix + key) for key in cls.list_keys()}
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            key = f"{prefix}{first['loc'][0]}"
            raise FieldError(key, f"Bad {key}: {first['msg'].removeprefix('Value error, ')}.") from None


class FileKeys(KeyGroup):
    dialect: Annotated[Literal["agentmd", "bot0"], CASE_INSENSITIVE] = "agentmd"
    title: str = Field("", alias="name")
    icon: str = ""
    enabled: bool = True
    on_pending: Annotated[Literal["skip", "parallel"] | None, CASE_INSENSITIVE] = None
    kind: Annotated[str, CASE_INSENSITIVE] = Field("manual", alias="trigger.type")
    input: str | None = Field(None, alias="trigger.input")
    hook_id: UUID | None = Field(None, alias="trigger.hook_id")


@cache
def get_declarations(kind: str) -> dict[str, Declaration]:
    """Return the options of a trigger of `kind` by key."""
    return {
        declaration.key: declaration for declaration in registry.list_declarations(kind) if declaration.key
    }


def find_declaration(kind: str, key: str) -> Declaration | None:
    """Return the option of `key`. It may be another kind's, which is valid only at its default value."""
    return get_declarations(kind).get(key) or _get_all_declarations(kind).get(key)


def flatten_mapping(values: Json, prefix: str = "") -> Entries:
    """Return the YAML mapping `values` by dotted key. Only a section is flattened, not an option's value."""
    if not isinstance(values, dict | None):
        raise FieldError(prefix[:-1], f"Bad {prefix[:-1]}: it must hold keys and values.")
    entries: Entries = {}
    seen = set()
    for name, value in (values or {}).items():
        key = prefix + str(name).lower()
        if key in seen:
            raise FieldError(key, f"{key} is given twice.")
        seen.add(key)
        if (section := key.rpartition(".")[0]) != prefix[:-1] and section in _list_sections():
            raise FieldError(key, f"Write {key} as a key under `{section}:`.")
        entries |= flatten_mapping(value, f"{key}.") if key in _list_sections() else {key: value}
    return entries


def nest_entries(entries: Entries) -> dict[str, Json]:
    """Return `entries` as nested mappings. This reverses `flatten_mapping`."""
    root: dict[str, Json] = {}
    for key, value in entries.items():
        *sections, name = key.split(".")
        mapping = root
        for section in sections:
            mapping = mapping.setdefault(section, {})
        mapping[name] = value
    return root


@cache
def _list_sections() -> frozenset[str]:
    """Return each key that holds other keys, such as `trigger` and `trigger.filters`."""
    keys = (declaration.key for declaration in registry.list_declarations())
    return frozenset(key[:index] for key in keys for index, character in enumerate(key) if character == ".")


@cache
def _get_all_declarations(kind: str) -> dict[str, Declaration]:
    """Return every kind's options by key, except those in a nested object that `kind` does not have."""
    parents = ("", registry.get_source_class(kind).parent_field)
    return {item.key: item for item in registry.list_declarations() if item.key and item.parent in parents}
