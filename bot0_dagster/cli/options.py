"""Generates command-line flags from the option declarations, and converts their values to fields."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import Bot0Error, FieldError
from bot0_dagster.models.options import Declaration, Fields, merge_fields
from bot0_dagster.models.source import Source
from bot0_dagster.sources import registry

_VALUES_KEY = "bot0.option_values"
# The hidden argument that takes the rest of a variadic flag's values, as in `--feed URL URL`.
_EXTRA_ARGUMENTS = "extra_arguments"


def build_command_class(list_declarations: Callable[[], Sequence[Declaration]]) -> type[TyperCommand]:
    """Return a command class that adds a flag for each declaration, once the command is run or described."""

    @cache
    def get_generated_params() -> list[Any]:
        return _build_params(list_declarations())

    class DeclaredOptionsCommand(TyperCommand):
        def get_params(self, ctx: Any) -> list[Any]:
            return [*super().get_params(ctx), *get_generated_params()]

        def invoke(self, ctx: Any) -> Any:
            values = {param.opts[0]: ctx.params.pop(param.name) for param in get_generated_params()}
            ctx.meta[_VALUES_KEY] = _collect_given_values(values, list_declarations())
            return super().invoke(ctx)

        def collect_usage_pieces(self, ctx: Any) -> list[str]:
            """Typer would show the hidden argument as `[]...`."""
            return [piece for piece in super().collect_usage_pieces(ctx) if piece != "[]..."]

        def format_options(self, ctx: Any, formatter: Any) -> None:
            sections = defaultdict(list)
            for param in self.get_params(ctx):
                if record := param.get_help_record(ctx):
                    sections[param.rich_help_panel or f"{param.param_type_name.capitalize()}s"].append(record)
            for title, records in sections.items():
                with formatter.section(title):
                    formatter.write_dl(records)

    return DeclaredOptionsCommand


@contextmanager
def parse_options(context: typer.Context, source_class: type[Source]) -> Iterator[Fields]:
    """Yield the fields that the command line sets. In a FieldError, the flag replaces the field's name."""
    declarations = {item.flag: item for item in registry.list_declarations(source_class.kind) if item.flag}
    values = context.meta[_VALUES_KEY]
    if foreign_flags := values.keys() - declarations.keys() - {*map(_get_variant_flag, _list_variants())}:
        flag = min(foreign_flags)
        raise Bot0Error(f"{flag} is for {', '.join(_list_kinds_with(flag))}, not for {source_class.kind}.")
    try:
        parts = [
            item.parse_input(values[flag], Path.cwd())
            for flag, item in declarations.items()
            if flag in values
        ]
        yield merge_fields(source_class.get_kind_fields(), *parts)
    except FieldError as error:
        flag = next((flag for flag, item in declarations.items() if item.name == error.field), error.field)
        raise Bot0Error(re.sub(rf"(?<![\w-]){re.escape(error.field)}\b", flag, str(error), count=1)) from None


def select_source_class(context: typer.Context, default: type[Source] | None) -> type[Source] | None:
    """Return the kind that the flags select, such as the feed for `--feed`, or else `default`."""
    values, variants = context.meta[_VALUES_KEY], _list_variants()
    named = {
        primary: source_class
        for source_class in registry.list_source_classes()
        if source_class not in variants and (primary := _get_primary(source_class)) and primary.flag in values
    }
    # A flag selects nothing if it is also an option of another kind in play, as `--cron` is of a feed.
    selected = {
        primary.flag: source_class
        for primary, source_class in named.items()
        if not any(
            primary in other.get_declarations().values()
            for other in filter(None, [default, *named.values()])
            if other is not source_class
        )
    }
    if len(selected) > 1:
        raise Bot0Error(f"Give one of {' and '.join(selected)}: a trigger has one source.")
    source_class = next(iter(selected.values()), default)
    for variant, base in variants.items():
        if source_class and (flag := _get_variant_flag(variant)) in values:
            if source_class not in (variant, base):
                raise Bot0Error(f"{flag} is for {base.kind}, not for {source_class.kind}.")
            source_class = variant if values[flag] else base
    return source_class


def has_options(context: typer.Context) -> bool:
    """Whether the command line has any of the generated flags."""
    return bool(context.meta[_VALUES_KEY])


def list_source_flags() -> list[str]:
    """Return the flags that select a source kind."""
    primaries = map(_get_primary, registry.list_source_classes())
    return list(dict.fromkeys(primary.flag for primary in primaries if primary))


def _get_primary(source_class: type[Source]) -> Declaration | None:
    return source_class.get_declarations().get(source_class.primary_option)


def _list_variants() -> dict[type[Source], type[Source]]:
    """Return each kind that extends another and inherits its flag, with that other. `--KIND` selects it."""
    source_classes = registry.list_source_classes()
    return {
        variant: base
        for variant in source_classes
        for base in source_classes
        if base in variant.__bases__ and _get_primary(base) and _get_primary(base) is _get_primary(variant)
    }


def _get_variant_flag(variant: type[Source]) -> str:
    return f"--{variant.kind}"


def _list_kinds_with(flag: str) -> list[str]:
    declarations = (item for item in registry.list_declarations() if item.flag == flag)
    return [kind for item in declarations for kind in registry.list_kinds_with(item)]


def _collect_given_values(values: dict[str, Json], declarations: Sequence[Declaration]) -> dict[str, Json]:
    """Return the values that were typed, by flag, with any extra arguments appended to the variadic one."""
    extra_arguments = values.pop(_EXTRA_ARGUMENTS, None)
    given = {flag: value for flag, value in values.items() if value not in (None, [], ())}
    if extra_arguments:
        variadic_flags = [
            item.flag for item in declarations if item.option.is_variadic and item.flag in given
        ]
        if not variadic_flags:
            raise Bot0Error(f"Unexpected {extra_arguments[0]!r}. Put a value that has spaces in quotes.")
        given[variadic_flags[0]] = [*given[variadic_flags[0]], *extra_arguments]
    return given


def _build_params(declarations: Sequence[Declaration]) -> list[Any]:
    """Typer's public API builds parameters only from a function's signature, so this generates one."""
    annotations: dict[str, object] = {}
    primaries = {_get_primary(source_class): source_class for source_class in registry.list_source_classes()}
    has_many_kinds = len(primaries.keys() & {*declarations}) > 2 or not primaries.keys() & {*declarations}
    for item in sorted(declarations, key=lambda item: item not in primaries):
        if item.flag and item.flag not in annotations:
            annotations[item.flag] = _build_annotation(item, has_many_kinds and item not in primaries)
    for variant, base in _list_variants().items():
        if _get_primary(base) in declarations:
            flag = _get_variant_flag(variant)
            option = typer.Option(_add_negation(flag), help=variant.summary, rich_help_panel=variant.title)
            annotations[flag] = Annotated[bool | None, option]
    named = {f"option_{index}": annotation for index, annotation in enumerate(annotations.values())}
    if any(item.option.is_variadic for item in declarations):
        named[_EXTRA_ARGUMENTS] = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]

    def receive_values() -> None: ...

    receive_values.__annotations__ = named
    receive_values.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in named.items()
        ]
    )
    app = typer.Typer(add_completion=False)
    app.command()(receive_values)
    return typer.main.get_command(app).params


def _build_annotation(declaration: Declaration, show_kinds: bool) -> object:
    """Every value but a boolean is read as text, which the declaration then parses."""
    flag, is_boolean = declaration.flag, declaration.value_type is bool
    kinds = _list_kinds_with(flag) if show_kinds else []
    option = typer.Option(
        _add_negation(flag) if is_boolean else flag,
        metavar=declaration.metavar or None,
        help=declaration.describe() + (f" For {', '.join(kinds)}." if kinds else ""),
        rich_help_panel=declaration.group.title,
    )
    value_type: Any = bool if is_boolean else list[str] if declaration.is_repeatable else str
    return Annotated[value_type | None, option]


def _add_negation(flag: str) -> str:
    return f"{flag}/--no-{flag.removeprefix('--')}"
