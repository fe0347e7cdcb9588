"""The text forms of option values, such as `30s` and `KEY=VALUE`, and their conversion in both directions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from bot0_dagster.common import durations, exact_json, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import read_user_file
from bot0_dagster.errors import Bot0Error


@dataclass(frozen=True)
class Syntax:
    """Converts between text and an option's value. For a repeatable option, the text is a list of strings."""

    parse: Callable[[Json], Json]
    format: Callable[[Json], Json] = str


def build_pair_syntax(form: str, allow_bare_key: bool = False) -> Syntax:
    """Return the syntax of a repeated `KEY=VALUE`. With `allow_bare_key`, `KEY` means `KEY=KEY`."""

    def parse_pairs(items: list[str]) -> dict[str, str]:
        items = [f"{item}={item}" if allow_bare_key and "=" not in item else item for item in items]
        if malformed := [item for item in items if "=" not in item]:
            raise Bot0Error(f"Write {form}, not {malformed[0]!r}.")
        key_counts = Counter(item.partition("=")[0].lower() for item in items)
        if repeated := [key for key, occurrences in key_counts.items() if occurrences > 1]:
            raise Bot0Error(f"{form.split()[0]} {repeated[0]} is given more than once.")
        return dict(item.split("=", 1) for item in items)

    return Syntax(parse_pairs, lambda pairs: [f"{key}={value}" for key, value in pairs.items()])


def _format_seconds(seconds: float) -> str:
    if float(seconds).is_integer():
        return durations.format_duration(int(seconds))
    return f"{Decimal(repr(seconds)):f}s"


def _read_script(path: str) -> tuple[str, str]:
    if not (text := read_user_file(Path(path), limits.SCRIPT_BYTES)).strip():
        raise Bot0Error(f"{path} is empty.")
    return text, Path(path).name


DURATION = Syntax(lambda text: durations.parse_duration(text, default_unit="s"), _format_seconds)
WHOLE_DURATION = Syntax(durations.parse_whole_seconds, _format_seconds)
DOLLARS = Syntax(lambda text: text.strip().removeprefix("$"))
LOWERCASE = Syntax(str.lower)
UPPERCASE = Syntax(str.upper)
JSON = Syntax(lambda text: exact_json.parse_json(text, "The value"), exact_json.dumps)

# These two set a pair of fields: the option's own, and its `companion`.
RATE = Syntax(durations.parse_rate, lambda rate: f"{rate[0]}/{durations.format_duration(rate[1])}")
FILE_CONTENT = Syntax(_read_script, lambda file: file[1])
