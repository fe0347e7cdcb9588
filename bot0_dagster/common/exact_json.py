"""JSON that preserves the text of each number and the order of keys."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from typing import Annotated, Any

import simplejson

from bot0_dagster.common import limits
from bot0_dagster.common.text import (
    REPLACEMENT,
    UNSTORABLE,
    describe_replacements,
    format_count,
    redact_secrets,
)
from bot0_dagster.errors import Bot0Error, JsonDepthError

Json = Any

# Metadata for a dataclass field whose key is omitted from the JSON while its value is None.
OMIT_IF_NONE = {"omit_if_none": True}

# Postgres's numeric type has 131,072 digits before the point and 16,383 after it.
_MAX_DIGITS = 16_383
_DEPTH_MESSAGE = f"The JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels."
# Strings are matched too, so that the search skips their content.
_STRING_OR_NON_FINITE = re.compile(r'"(?:[^"\\]++|\\.)*+"|(NaN|-?Infinity)')


class _NumberSchema:
    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, str]:
        return {"type": "number"}


# `dumps` writes a Decimal as a number, whereas pydantic's JSON schema would declare a string.
ExactNumber = Annotated[Decimal, _NumberSchema()]


@dataclass(frozen=True)
class Serialized:
    """A complete JSON document, which `dumps` returns unchanged."""

    text: str


class _LiteralDecimal(Decimal):
    """Retains its source text. Decimal would write 1.5e1 as 15, which is then parsed as an integer."""

    __slots__ = ("_literal",)

    def __init__(self, literal: str) -> None:
        self._literal = literal

    def __str__(self) -> str:
        return self._literal


def _parse_integer(literal: str) -> int | Decimal:
    # `int` rejects very long literals.
    return int(literal) if len(literal) < 100 else _LiteralDecimal(literal)


def _parse_compact_float(literal: str) -> float | Decimal:
    number = float(literal)
    return number if repr(number) == literal else _LiteralDecimal(literal)


_compact_decoder = simplejson.JSONDecoder(
    parse_float=_parse_compact_float, parse_int=_parse_integer, parse_constant=_LiteralDecimal, allow_nan=True
)
_decoder = simplejson.JSONDecoder(
    parse_float=_LiteralDecimal, parse_int=_parse_integer, parse_constant=_LiteralDecimal, allow_nan=True
)


def loads(text: str | bytes) -> Json:
    return _decoder.decode(text)


def loads_at(text: str, start: int, *, compact: bool = False) -> tuple[Json, int]:
    """Return the value that begins at index `start`, and the index after its end.

    With `compact`, a number is a float if that preserves its text, which takes a fifth of the memory.
    """
    try:
        return (_compact_decoder if compact else _decoder).raw_decode(text, start)
    except RecursionError:
        raise JsonDepthError(_DEPTH_MESSAGE) from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None


def parse_json(text: str, label: str) -> Json:
    """Parse user input. `label` names the input in error messages."""
    try:
        value, end = loads_at(text, 0)
    except ValueError as error:
        raise Bot0Error(f"{label} is not valid JSON: {error}.") from None
    if text[end:].strip():
        raise Bot0Error(f"{label} has more text after its JSON value.")
    return value


def dumps(value: Json, *, indent: int | None = None, ascii_only: bool = False) -> str:
    """Serialize `value` for `loads`, which also accepts NaN and Infinity.

    A dataclass becomes an object, a datetime becomes ISO 8601 text, and any other type becomes its `str`.
    """
    if isinstance(value, Serialized):
        return value.text
    return simplejson.dumps(value, indent=indent, ensure_ascii=ascii_only, allow_nan=True, default=_to_json)


def dumps_strict(value: Json, *, indent: int | None = None) -> str:
    """Serialize `value` for other programs: as ASCII, with each non-finite number as a string."""
    text = dumps(value, indent=indent, ascii_only=True)
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_NON_FINITE.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], text)


def _to_json(value: object) -> Json:
    if is_dataclass(value):
        return {
            field.name: item
            for field in fields(value)
            if (item := getattr(value, field.name)) is not None or field.metadata != OMIT_IF_NONE
        }
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class Scrubber:
    """Copies JSON into a form that Postgres can store and that contains no secret, and counts the changes."""

    def __init__(self, secrets: Sequence[str] = (), masks: Mapping[str, str] = {}) -> None:
        """`masks` maps further secrets to their replacement texts."""
        self._secrets, self._masks = [*secrets, *masks], masks
        self._character_count = 0
        self._number_count = 0
        self.saw_secret = False

    @property
    def note(self) -> str | None:
        """A description of the changes so far, or None if there are none."""
        numbers = self._number_count and format_count(self._number_count, "number")
        notes = [
            self._character_count and describe_replacements(self._character_count),
            numbers and f"{numbers} that Postgres cannot store kept as text",
            self.saw_secret and "a secret replaced with [secret]",
        ]
        return "; ".join(note for note in notes if note) or None

    def scrub(self, value: Json, depth: int = 0) -> Json:
        if depth > limits.JSON_DEPTH:
            raise JsonDepthError(_DEPTH_MESSAGE)
        if isinstance(value, str):
            return value if value.isprintable() and not self._secrets else self._scrub_text(value)
        if isinstance(value, list):
            return [self.scrub(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return self._scrub_object(value, depth)
        if isinstance(value, Decimal | float) and not _is_storable(value):
            self._number_count += 1
            return str(value)
        return value

    def _scrub_object(self, value: dict[str, Json], depth: int) -> dict[str, Json]:
        if not self._secrets and "".join(value).isprintable():
            return {key: self.scrub(item, depth + 1) for key, item in value.items()}
        copy: dict[str, Json] = {}
        for key, item in value.items():
            new_key = self._scrub_text(key)
            while new_key != key and (new_key in value or new_key in copy):
                new_key += f"{REPLACEMENT}{len(copy)}"
            copy[new_key] = self.scrub(item, depth + 1)
        return copy

    def _scrub_text(self, text: str) -> str:
        redacted = text
        for secret, mask in self._masks.items():
            redacted = redacted.replace(secret, mask)
        redacted = redact_secrets(redacted, self._secrets)
        self.saw_secret |= redacted != text
        storable, replacement_count = UNSTORABLE.subn(REPLACEMENT, redacted)
        self._character_count += replacement_count
        return storable


def _is_storable(number: Decimal | float) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return number.is_finite() and abs(number.adjusted()) + len(number.as_tuple().digits) < _MAX_DIGITS
