"""Generates valid trigger definitions from the option declarations, so that a new option is covered too."""

from contextlib import suppress
from decimal import Decimal
from functools import cache
from uuid import UUID

from hypothesis import strategies as st

from bot0_dagster.common import exact_json
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models import syntax
from bot0_dagster.models.options import merge_fields
from bot0_dagster.sources import registry

# Text that YAML, Markdown or an agent file's substitutions could misread.
AMBIGUOUS_TEXTS = [
    *("plain", "${HOME} !`id` $ARGUMENTS $0", "a\n---\nb", "\n\nafter blank lines", "two\n\n", " padded "),
    *("crlf\r\n", "\ufeffbom", "nel\x85ls\u2028", "# not: a comment", "all", "off", "null", "1:30", "007"),
    *("~", ""),
]
# Values for the options whose validators reject arbitrary text. An option uses whichever ones it accepts.
_FORMATTED_TEXTS = [
    *("http://127.0.0.1:9/a?b=1", "de", "@every 5m", "0 9 * * 1-5", "Asia/Tokyo", "10m", "anthropic:small"),
    *("X-Page: 1", "SHOP_VARIABLE", "SHOP_VARIABLE GET https://shop.test/", "click #more", "1,2,30,40"),
    *('{"a": 1.50}', "count.py", "notes.md"),
]
_NUMBERS = {
    int: [1, 2, 59, 7200],
    float: [0.25, 1e-05, 45.0],
    Decimal: [Decimal("0.10"), Decimal(0), Decimal("1E+2")],
}
_JSON_VALUES = [exact_json.loads('{"a": 1.50, "on": ["2020-01-01", null, 1e400]}')]
_TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00"), max_size=20)


def list_sample_values(declaration, workspace):
    """Return values of the option's type. Some are not valid for it."""
    texts = list(declaration.choices) or _FORMATTED_TEXTS + AMBIGUOUS_TEXTS
    paths = [f"{workspace}/source", f"{workspace}/a b/", str(workspace), str(workspace.parent)]
    if declaration.holds_paths:
        texts = paths if declaration.option.is_path else [*_FORMATTED_TEXTS, *paths, "relative.png"]
    if declaration.option.syntax in (syntax.UPPERCASE, syntax.LOWERCASE):
        texts = list(map(declaration.option.syntax.parse, texts))
    if declaration.value_type is list:
        return [*([text] for text in texts), texts[:2], [texts[0]] * 2]
    if declaration.value_type is dict:
        return _JSON_VALUES if declaration.option.syntax is syntax.JSON else [{"on": text} for text in texts]
    return {str: texts, bool: [True, False], **_NUMBERS}[declaration.value_type]


def parse_fields(fields):
    """Return the definition in `fields`, or None if they are not valid."""
    with suppress(Bot0Error):
        return registry.parse_definition(fields)
    return None


@cache
def build_minimal_fields(kind, workspace):
    """Return a valid definition of `kind` with only the required options."""
    identity = {"name": "watch", "cwd": str(workspace), "target_daemon_id": UUID(int=0), "notify": True}
    fields = registry.build_kind_fields(kind) | identity
    candidates = {
        declaration.name: (declaration, iter(list_sample_values(declaration, workspace)))
        for declaration in registry.get_source_class(kind).get_declarations().values()
    }
    while True:
        try:
            registry.parse_definition(fields)
        except Bot0Error as error:
            declaration, values = candidates[
                getattr(error, "field", registry.get_source_class(kind).primary_option)
            ]
            fields = merge_fields(fields, declaration.build_fields(next(values)))
        else:
            return fields


def find_fields_with(declaration, kind, workspace):
    """Return a valid definition in which `declaration` is set, with one other option if it needs that."""
    minimal_fields = build_minimal_fields(kind, workspace)
    values = [
        value
        for value in list_sample_values(declaration, workspace)
        if value and value != declaration.default
    ]
    others = (
        other.build_fields(value)
        for other in registry.get_source_class(kind).get_declarations().values()
        for value in list_sample_values(other, workspace)[:3]
        if other is not declaration
    )
    for other_fields in [{}, *others]:
        for value in values or [not declaration.default]:
            if parse_fields(
                fields := merge_fields(minimal_fields, other_fields, declaration.build_fields(value))
            ):
                return fields
    raise AssertionError(f"No sample value is valid for {declaration.name}. Add one to _FORMATTED_TEXTS.")


def list_stored_options(kind):
    return [declaration for declaration in registry.list_declarations(kind) if declaration.name != "daemon"]


@st.composite
def generate_fields(draw, kind, workspace, is_valid=parse_fields):
    """Draw the flat fields of a trigger of `kind`. An option that `is_valid` rejects is left out."""
    fields = build_minimal_fields(kind, workspace)
    source_options = list(registry.get_source_class(kind).get_declarations().values())
    prompt = [item for item in list_stored_options(kind) if item.name == "response_prompt"]
    options = st.sampled_from(list_stored_options(kind)) | st.sampled_from(source_options or prompt)
    for declaration in draw(st.lists(options, min_size=4, max_size=14)) + prompt:
        values = st.sampled_from(list_sample_values(declaration, workspace))
        is_normalized = declaration.option.syntax in (syntax.UPPERCASE, syntax.LOWERCASE)
        if declaration.value_type is str and not (
            declaration.choices or declaration.holds_paths or is_normalized
        ):
            values |= _TEXT
        candidate = merge_fields(fields, declaration.build_fields(draw(values)))
        fields = candidate if is_valid(candidate) else fields
    return fields
