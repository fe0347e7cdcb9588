"""Option declarations. The CLI, agent files, API, MCP schema, console and reference docs derive from them.

An option is a pydantic field of an `OptionGroup`, annotated with an `Option`:

    max_attempts: Annotated[int, Field(ge=1), Option("Attempts for each event.", "N")] = 12

The field's name is the option's name in the API and MCP, and the name of its column if it has one.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, ClassVar, Literal, Self, cast, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import UNSTORABLE, collapse_whitespace
from bot0_dagster.errors import FieldError, wrap_field_errors
from bot0_dagster.models.syntax import FILE_CONTENT, JSON, Syntax

# A definition, or part of one, in the flat form of the API: values by field name.
type Fields = dict[str, Json]


@dataclass(frozen=True)
class Option:
    """What a field's type and default do not say about an option."""

    # One or more sentences. A default that is neither empty nor zero is appended to them.
    help: str
    metavar: str = ""
    _: KW_ONLY
    # Without dashes. The default is the field's name, in the singular for a list.
    flag: str = ""
    # The dotted agent-file key, after the group's `key_prefix`. The default is `flag` or the field's name.
    key: str = ""
    syntax: Syntax | None = None
    # A second field that the same flag and key set. `syntax` then converts a pair of values.
    companion: str = ""
    # The flag also takes the positional arguments that follow it.
    is_variadic: bool = False
    # A form shows it unfolded, like a required option.
    is_common: bool = False
    # A change alters what can happen unattended, so a person confirms it.
    needs_confirmation: bool = False
    # After a change, a polled trigger's state may not describe its source.
    outdates_state: bool = False
    # A deploy resolves the value to a real path. It is stored relative to the workspace.
    is_path: bool = False
    # For a value that is either a path or something else: whether it is a path. A deploy leaves it as given.
    is_path_if: Callable[[str], bool] | None = None


@dataclass(frozen=True, eq=False)
class Declaration:
    """An `Option` together with its field."""

    name: str
    option: Option
    field: FieldInfo
    # The class that declares the field.
    group: type[OptionGroup]
    # The option that sets this field as its `companion`. Such a field has no flag and no key.
    set_by: str = ""

    @cached_property
    def parent(self) -> str:
        """The name of the object that holds this field in `Fields`, or "" at the top level."""
        return self.group.parent_field

    @property
    def flag(self) -> str:
        name = self.name.removesuffix("s") if self.value_type is list else self.name
        return "" if self.set_by else "--" + (self.option.flag or name).replace("_", "-")

    @property
    def key(self) -> str:
        key = self.option.key or (self.option.flag or self.name).replace("-", "_")
        return "" if self.set_by else self.group.key_prefix + key

    @cached_property
    def default(self) -> Json:
        """The default, or None if the field is required or its default depends on the machine."""
        return None if self.field.is_required() or self.field.default_factory else self.field.default

    @property
    def unset_value(self) -> Json:
        """The field's value in the flat form of a trigger whose kind does not have this option."""
        return self.value_type() if self.field.is_required() and not self.choices else self.default

    @cached_property
    def value_type(self) -> type:
        """One of str, bool, int, float, Decimal, list and dict."""
        annotation = _unwrap_annotation(self.field.annotation)
        return str if get_origin(annotation) is Literal else cast(type, get_origin(annotation) or annotation)

    @cached_property
    def choices(self) -> tuple[str, ...]:
        """The allowed values, or for a list the allowed items. Empty if they are not enumerated."""
        annotation = _unwrap_annotation(self.field.annotation)
        if get_origin(annotation) is list:
            annotation = _unwrap_annotation(get_args(annotation)[0])
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @property
    def metavar(self) -> str:
        return self.option.metavar or "|".join(self.choices)

    @property
    def is_repeatable(self) -> bool:
        is_single = any(getattr(constraint, "max_length", None) == 1 for constraint in self.field.metadata)
        return self.value_type in (list, dict) and self.option.syntax is not JSON and not is_single

    @cached_property
    def holds_paths(self) -> bool:
        return self.option.is_path or self.option.is_path_if is not None

    def describe(self) -> str:
        """Return the help text, with the default."""
        if not self.default:
            return self.option.help
        default = "yes" if self.default is True else ", ".join(self.format_arguments({}))
        return f"{self.option.help} Default: {default}."

    def get_value(self, fields: Fields) -> Json:
        """Return this option's value in `fields`, or its default."""
        return ((fields.get(self.parent) or {}) if self.parent else fields).get(self.name, self.default)

    def build_fields(self, value: Json) -> Fields:
        """Return the flat form in which only this option is set."""
        return {self.parent: {self.name: value}} if self.parent else {self.name: value}

    def parse_input(self, value: Json, base_directory: Path | None = None) -> Fields:
        """Return the fields that `value` sets, which is text as typed or a value from YAML.

        Relative paths start at `base_directory`, if it is given. Combine results with `merge_fields`.
        """
        with wrap_field_errors(self.name):
            parsed = self._parse_value(value, base_directory)
        if not (self.option.companion and isinstance(parsed, tuple)):
            return self.build_fields(parsed)
        companion = self.group.get_declarations()[self.option.companion]
        return merge_fields(self.build_fields(parsed[0]), companion.build_fields(parsed[1]))

    def format_arguments(self, fields: Fields) -> list[str]:
        """Return the value in `fields` as a user would type it, with one item for each use of the flag."""
        if (value := self.get_value(fields)) is None:
            return []
        if companion := self.option.companion:
            value = value, self.group.get_declarations()[companion].get_value(fields)
        text = self.option.syntax.format(value) if self.option.syntax else value
        return [str(item) for item in text] if isinstance(text, list) else [str(text)]

    def format_file_value(self, fields: Fields) -> Json:
        """Return the value in `fields` for an agent file. `parse_input` reverses this."""
        value = self.get_value(fields)
        is_fraction = isinstance(value, float) and not value.is_integer()
        if value is None or is_fraction or isinstance(value, dict):
            return value
        return self.format_arguments(fields)[0] if self.option.syntax or isinstance(value, Decimal) else value

    def map_paths(self, value: Json, convert: Callable[[str], str]) -> Json:
        """Return `value` with `convert` applied to each path in it."""
        if isinstance(value, list):
            return [self.map_paths(item, convert) for item in value]
        if not isinstance(value, str):
            return value
        is_path_if = self.option.is_path_if
        return (
            convert(value) if self.option.is_path or (value and is_path_if and is_path_if(value)) else value
        )

    def _parse_value(self, value: Json, base_directory: Path | None) -> Json:
        syntax = self.option.syntax
        if (self.is_repeatable or self.value_type is list) and isinstance(value, str | list):
            value = [item for item in ([value] if isinstance(value, str) else value) if item != ""]
        elif not isinstance(value, str):
            return value
        elif not value and self.value_type is not str and not (self.default or self.field.is_required()):
            return self.default
        if base_directory:
            value = self.map_paths(value, lambda path: _join_path(base_directory, path))
            value = _join_path(base_directory, value) if syntax is FILE_CONTENT else value
        if self.choices:
            return _normalize_choice(value)
        return syntax.parse(value) if syntax else value


class OptionGroup(BaseModel):
    """A set of related options."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    # The heading of these options in help, forms and docs.
    title: ClassVar[str] = ""
    # These two apply to the fields that this class and its subclasses add.
    key_prefix: ClassVar[str] = ""
    parent_field: ClassVar[str] = ""

    @classmethod
    def get_declarations(cls) -> dict[str, Declaration]:
        """Return the group's own options by name. An inherited option is the same object in each class."""
        return _build_declarations(cls)

    @classmethod
    def get_default_fields(cls) -> Fields:
        """Return the flat form in which none of the group's options is set."""
        return {
            declaration.parent or name: None if declaration.parent else declaration.unset_value
            for name, declaration in cls.get_declarations().items()
        }

    @classmethod
    def from_values(cls, values: Fields) -> Self:
        """Validate `values`, keyed by attribute name. Raise FieldError for the first invalid one."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = collapse_whitespace(first["msg"].removeprefix("Value error, ")).rstrip(" ^")
            name = str(next(iter(first["loc"]), "definition"))
            raise FieldError(name, f"Bad {name}: {problem}.") from None

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        """Validate this group's options in `fields`, and ignore the others."""
        return cls.from_values(cls.select_values(fields))

    @classmethod
    def from_stored_fields(cls, fields: Fields, attributes: Fields | None = None) -> Self:
        """Like `from_fields`, without validation, so that one outdated row cannot fail a whole query.

        `attributes` holds the values of the fields that are not options.
        """
        values = cls.select_values(fields)
        # JSON has one number type, and a nested object holds a Decimal as text.
        for name, number_type in _get_fractional_types(cls).items():
            if (value := values.get(name)) is not None and not isinstance(value, number_type):
                with suppress(ValueError, ArithmeticError):
                    values[name] = number_type(str(value))
        return cast(Self, _get_default_instance(cls)).model_copy(update=values | (attributes or {}))

    @classmethod
    def select_values(cls, fields: Fields) -> Fields:
        """Return the values of its options in `fields`. In a nested object, None and "" are unset."""
        values = {}
        for name, declaration in cls.get_declarations().items():
            if not declaration.parent:
                if name in fields:
                    values[name] = fields[name]
            elif (value := (fields.get(declaration.parent) or {}).get(name)) not in (None, ""):
                values[name] = value
        return values

    def to_fields(self) -> Fields:
        """Return the flat form. A nested object holds only JSON values, and none that is a default."""
        fields: Fields = {}
        for name, declaration in self.get_declarations().items():
            value = getattr(self, name)
            if not declaration.parent:
                fields[name] = value
            elif value != declaration.default:
                stored = str(value) if isinstance(value, Decimal) else value
                fields.setdefault(declaration.parent, {})[name] = stored
        return fields

    @field_validator("*", mode="before")
    @classmethod
    def _drop_empty_items(cls, value: object) -> object:
        return [item for item in value if item != ""] if isinstance(value, list) else value

    @field_validator("*")
    @classmethod
    def _reject_unstorable_text(cls, value: object) -> object:
        if any(UNSTORABLE.search(text) for text in _iterate_strings(value)):
            raise ValueError("it holds a NUL, or bytes that are not UTF-8")
        return value


def validate_with(check: Callable[[Json], object]) -> AfterValidator:
    """Return a validator that calls `check` on a non-empty value, or on each item of a list.

    `check` raises Bot0Error or ValueError. The error then names the field.
    """

    def validate_value(value: Json, info: ValidationInfo) -> Json:
        with wrap_field_errors(str(info.field_name)):
            for item in value if isinstance(value, list) else filter(None, [value]):
                check(item)
        return value

    return AfterValidator(validate_value)


def collect_declarations(*groups: type[OptionGroup]) -> list[Declaration]:
    """Return the options of `groups`, each once."""
    return list(dict.fromkeys(item for group in groups for item in group.get_declarations().values()))


def map_path_fields(
    declarations: Iterable[Declaration], fields: Fields, convert: Callable[[str], str]
) -> Fields:
    """Return `fields` with `convert` applied to each path that one of `declarations` holds."""
    converted = dict(fields)
    for declaration in (item for item in declarations if item.holds_paths):
        name, parent = declaration.name, declaration.parent
        if (parent or name) not in fields:
            continue
        if not parent:
            converted[name] = declaration.map_paths(fields[name], convert)
        elif name in (fields[parent] or {}):
            converted[parent] = converted[parent] | {
                name: declaration.map_paths(fields[parent][name], convert)
            }
    return converted


def merge_fields(*parts: Fields) -> Fields:
    """Return the union of `parts`. Two objects under one name are merged, one level deep."""
    merged: Fields = {}
    for name, value in (item for part in parts for item in part.items()):
        is_nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if is_nested else value
    return merged


@cache
def _get_fractional_types(group: type[OptionGroup]) -> dict[str, type]:
    declarations = group.get_declarations().values()
    return {item.name: item.value_type for item in declarations if item.value_type in (float, Decimal)}


@cache
def _get_default_instance(group: type[OptionGroup]) -> OptionGroup:
    """Copying this is faster than `model_construct`, and each claim builds eight groups."""
    return group.model_construct(**{name: item.default for name, item in group.get_declarations().items()})


@cache
def _build_declarations(group: type[OptionGroup]) -> dict[str, Declaration]:
    declarations: dict[str, Declaration] = {}
    for base in reversed(group.__bases__):
        declarations |= base.get_declarations() if issubclass(base, OptionGroup) else {}
    declared = {
        name: (option, field)
        for name, field in group.__pydantic_fields__.items()
        for option in field.metadata
        if isinstance(option, Option) and not (name in declarations and declarations[name].option is option)
    }
    setters = {option.companion: name for name, (option, _) in declared.items()}
    return declarations | {
        name: Declaration(name, option, field, group, setters.get(name, ""))
        for name, (option, field) in declared.items()
    }


def _unwrap_annotation(annotation: object) -> object:
    """Return `annotation` without `Annotated` and `| None`."""
    if get_origin(annotation) in (Annotated, UnionType):
        return _unwrap_annotation(next(item for item in get_args(annotation) if item is not NoneType))
    return annotation


def _normalize_choice(value: Json) -> Json:
    if isinstance(value, list):
        return [_normalize_choice(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def _join_path(base_directory: Path, path: str) -> str:
    """A trailing slash is kept, since it marks a directory to create."""
    if path.startswith("~"):
        return os.path.expanduser(path)  # noqa: PTH111 (Path raises for an unknown user)
    return path if path.startswith("/") else f"{base_directory}/{path}"


def _iterate_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
