"""The options of the detectors that watch a text, or a number in it."""

from contextlib import suppress
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.options import Option, validate_with
from bot0_dagster.sources.polling.options import DetectorOptions, RegexList


def get_decimal_separator(locale: str) -> str | None:
    """Return the decimal separator of `locale`, or None if that is unknown."""
    from babel import Locale, UnknownLocaleError

    with suppress(UnknownLocaleError, ValueError):
        return str(Locale.parse(locale.replace("-", "_")).number_symbols["latn"]["decimal"])
    return None


def _validate_locale(locale: str) -> None:
    if not get_decimal_separator(locale):
        raise ValueError(f"{locale!r} is not a locale such as de or en_US")


def _strip_currency(value: Json) -> Json:
    return value.strip("$€£ ") if isinstance(value, str) else value


Amount = Annotated[Decimal | None, BeforeValidator(_strip_currency)]


class TextOptions(DetectorOptions):
    selector: Annotated[
        str, Option("The part of the page to watch.", "CSS", outdates_state=True, is_common=True)
    ] = ""
    ignore: Annotated[RegexList, Option("Text whose changes do not count.", "REGEX")] = []
    below: Annotated[Amount, Option("Fire when the number falls below N.", "N", is_common=True)] = None
    above: Annotated[Amount, Option("Fire when the number rises above N.", "N")] = None
    dropped: Annotated[bool, Option("Fire when the number drops.")] = False
    rose: Annotated[bool, Option("Fire when the number rises.")] = False
    change_percent: Annotated[
        Decimal | None, Field(gt=0), Option("Fire once the number has moved by N percent.", "N")
    ] = None
    locale: Annotated[
        str,
        validate_with(_validate_locale),
        Option("The number's format, such as de or en_US.", "NAME", outdates_state=True),
    ] = ""

    @property
    def has_number_condition(self) -> bool:
        return self.dropped or self.rose or (self.below, self.above, self.change_percent) != (None,) * 3
