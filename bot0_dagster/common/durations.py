"""Parses and formats durations, such as `30s` and `2 hours`."""

import re
from datetime import datetime
from decimal import Decimal

from bot0_dagster.errors import Bot0Error

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SECONDS_BY_UNIT = {
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Decimal(3600)),
    **dict.fromkeys(("d", "day", "days"), Decimal(86400)),
}
_DURATION = re.compile(r"(\d*\.?\d+)?\s*([a-z]*)")
_MAX_CHARS = 40
_MAX_DAYS = 999_999


def parse_duration(text: str, default_unit: str = "") -> float:
    """Return the seconds in `500ms`, `1.5h` or `2 hours`. A unit without a number counts once.

    A number without a unit is an error, unless `default_unit` is given.
    """
    match = _DURATION.fullmatch(text.strip().lower()) if 0 < len(text.strip()) <= _MAX_CHARS else None
    if not match or (unit := match[2] or default_unit) not in _SECONDS_BY_UNIT:
        raise Bot0Error(f"{text!r} is not a length of time, such as 30s, 10m, 2h or 3d.")
    seconds = Decimal(match[1] or 1) * _SECONDS_BY_UNIT[unit]
    if seconds > _MAX_DAYS * _SECONDS["d"]:
        raise Bot0Error(f"{text!r} is over the limit of {_MAX_DAYS:,} days.")
    return float(seconds)


def parse_whole_seconds(text: str) -> int:
    """Like `parse_duration`, for a setting with a resolution of one second."""
    if not (seconds := parse_duration(text)).is_integer():
        raise Bot0Error(f"{text!r} is {seconds:g} s, and must be a whole number of seconds.")
    return int(seconds)


def format_duration(seconds: int) -> str:
    """Return `seconds` in the largest unit that divides it, such as `90s` or `2h`."""
    unit, size = next((unit, size) for unit, size in reversed(_SECONDS.items()) if seconds % size == 0)
    return f"{seconds // size}{unit}" if seconds else "0s"


def parse_rate(text: str) -> tuple[int, int]:
    """Return the count and the window, in seconds, of a rate such as `10/h`."""
    number, _, window = text.partition("/")
    if not (number.strip().isdecimal() and window):
        raise Bot0Error(f"Write a rate as N/TIME, such as 10/h or 3/15m, not {text!r}.")
    return int(number), parse_whole_seconds(window)


def format_relative_time(moment: datetime, now: datetime) -> str:
    """Return `moment` relative to `now`, such as `5 min ago` or `in 2 h`."""
    seconds = abs((now - moment).total_seconds())
    size, unit = next(((s, u) for s, u in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= s), (1, "s"))
    length = f"{seconds / size:.0f} {unit}"
    return f"{length} ago" if moment <= now else f"in {length}"
