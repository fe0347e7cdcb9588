"""Finds a price or another number in text."""

import re
from decimal import Decimal
from typing import NamedTuple

from price_parser import Price

from bot0_dagster.sources.polling.poll_failures import SourceError
from bot0_dagster.sources.polling.shared.text_options import get_decimal_separator

# Precedes two digits that have an element of their own, such as superscript cents.
CENTS_MARKER = "\u2063"
# Digits with their separators, followed by marked cents or a scale suffix.
_NUMBER = re.compile(
    r"(?P<whole>\d+(?:(?:[.,'\u2019]|[^\S\n](?=\d{3}(?!\d)))\d+)*|(?<![\w.])\.\d+)"
    rf"(?:(?: ?[.,€]? ?{CENTS_MARKER} ?|€)(?P<cents>\d\d)(?![\d%]|[.,]\d)|(?P<scale>[kKMB])\b)?"
)
_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
_REFERENCE_PRICE_LABEL = re.compile(r"(?i)\b(was|save|saving|rrp|msrp|list price|regular price)\b\W{0,4}$")
_CURRENCY = re.compile(r"[$£¥€₹₩₽₺₪]|\b(?:USD|EUR|GBP|CHF|kr|zł|Kč)\b")
_MINUS_SIGN = re.compile(r"(?<![\w ])[-\u2212][$£€]?$|\s[-\u2212][$£€]?$")


class ParsedNumber(NamedTuple):
    value: Decimal
    has_currency: bool


def parse_number(text: str, locale: str) -> ParsedNumber | None:
    """Return the first number that is next to a currency, or else the first number."""
    text = re.sub(rf"(\d ?[.,€]? ?{CENTS_MARKER})|{CENTS_MARKER}", lambda match: match[1] or "", text)
    matches = [
        match
        for match in _NUMBER.finditer(text)
        if not _REFERENCE_PRICE_LABEL.search(text[: match.start()][-20:])
    ]
    if not matches:
        return None
    match = next((candidate for candidate in matches if _find_currency(text, candidate)), matches[0])
    digits, currency = re.sub(r"[\s'\u2019]", "", match["whole"]), _find_currency(text, match)
    amount: Decimal | None
    if match["cents"] and not re.search(r"[.,]\d\d?$", digits):
        amount = Decimal(f"{re.sub('[.,]', '', digits)}.{match['cents']}")
    else:
        separator = _infer_decimal_separator(digits, currency, locale)
        amount = Price.fromstring(digits, decimal_separator=separator).amount
    if amount is None:
        raise SourceError(f"Cannot parse {match[0]} as a number.")
    sign = -1 if _MINUS_SIGN.search(text[max(match.start() - 3, 0) : match.start()]) else 1
    return ParsedNumber(sign * amount * _SCALES.get(match["scale"], 1), bool(currency))


def _find_currency(text: str, match: re.Match[str]) -> str:
    """Return the currency directly before or after the number in `match`, or ""."""
    before = text[max(match.start() - 4, 0) : match.start()].rstrip()
    after = text[match.end() :][:5].lstrip()
    symbols = [symbol[0] for symbol in _CURRENCY.finditer(before) if symbol.end() == len(before)]
    if (symbol := _CURRENCY.match(after)) and not after[symbol.end() :][:1].isdigit():
        symbols.append(symbol[0])
    return next(iter(symbols), "")


def _infer_decimal_separator(digits: str, currency: str, locale: str) -> str | None:
    """Return None unless `digits` is ambiguous, which takes exactly three digits after the last separator."""
    if not (match := re.fullmatch(r"(.*)([.,])\d{3}", digits)) or match[2] in match[1]:
        return None
    if not re.fullmatch(r"[1-9]\d{0,2}", match[1]):
        return match[2]
    if locale:
        return get_decimal_separator(locale)
    if match[2] == "," and currency in (*"$£¥₹₩₪", "USD", "GBP"):
        return "."
    raise SourceError(f"{digits} may be thousands or a fraction. Set the locale, such as de or en_US.")
