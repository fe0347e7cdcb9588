"""Terminal output and prompts. Untrusted text can neither start a line nor send a control sequence.

A plain `str` is printed as one line. Output of several lines is a `Lines`, built by `join_lines`.
"""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import REPLACEMENT, collapse_whitespace
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR


def complete_trigger_name(incomplete: str) -> list[str]:
    """Return the shell completions of a trigger's name."""
    from bot0_dagster.services import triggers

    with suppress(Bot0Error):
        return [item.name for item in triggers.list_triggers(OPERATOR) if item.name.startswith(incomplete)]
    return []


TriggerNameArgument = Annotated[
    str,
    typer.Argument(
        help="The trigger's name or id.", show_default=False, autocompletion=complete_trigger_name
    ),
]
EventIdArgument = Annotated[str, typer.Argument(help="An event's id, or its first eight characters.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]

# Control characters except tab and newline, line separators, bidirectional overrides and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Lines(str):
    """Escaped text whose line breaks were all added by bot0. Any string operation returns a plain `str`."""

    __slots__ = ()


class LogHandler(logging.Handler):
    """Writes log records to stderr. A message or a traceback may contain untrusted text."""

    def emit(self, record: logging.LogRecord) -> None:
        first_line, _, details = self.format(record).partition("\n")
        print_stderr(join_lines(filter(None, [first_line, indent_untrusted(details)])))


def join_lines(lines: Iterable[str]) -> Lines:
    """Join `lines` with newlines, after escaping each item that is not a `Lines`."""
    return Lines("\n".join(map(_escape_line, lines)))


def indent_untrusted(text: str) -> Lines:
    """Prefix each line of untrusted `text` with a marker that distinguishes it from bot0's own lines."""
    return join_lines(f"    | {line}".rstrip() for line in text.strip("\r\n").splitlines())


def print_stdout(text: str) -> None:
    typer.echo(_escape_line(text))


def print_stderr(text: str) -> None:
    """Write to stderr, which keeps stdout valid for `--json`."""
    typer.echo(_escape_line(text), err=True)


def write_output(text: str) -> None:
    """Write part of a model's output, which is the command's result and so keeps its line breaks."""
    typer.echo(_replace_unprintable(text), nl=False)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_stderr(f"Warning: {warning}")


def print_json(value: object) -> None:
    typer.echo(exact_json.dumps_strict(value, indent=2))


def print_result(value: object, as_json: bool, text: str) -> None:
    """Print `value` if `as_json`, and otherwise `text`."""
    if as_json:
        print_json(value)
    else:
        print_stdout(text)


def print_list[T](
    rows: Sequence[T], as_json: bool, columns: Mapping[str, Callable[[T], object]], empty_message: str
) -> None:
    """Print `rows` as JSON or as a table. `columns` maps each heading to a function that returns its cell."""
    if as_json or not rows:
        print_result(rows, as_json, empty_message)
        return
    print_table(list(columns), ([get_cell(row) for get_cell in columns.values()] for row in rows))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    # Cells are escaped before layout, since tabulate interprets line breaks and control sequences.
    cells = [[_escape_line(collapse_whitespace(str(cell))) for cell in row] for row in rows]
    print_stdout(join_lines(tabulate(cells, headings, "plain", disable_numparse=True).split("\n")))


@contextmanager
def show_spinner(text: str) -> Iterator[None]:
    """Show a spinner while the block runs, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(f"{text}…"):
        yield


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def prompt_yes_no(question: str) -> bool:
    return typer.confirm(_escape_line(question), err=True)


def require_confirmation(question: str, yes: bool) -> None:
    """Abort unless `yes` is set or the user confirms `question`."""
    if yes:
        return
    if not is_interactive():
        raise Bot0Error(f"{question} There is no terminal to ask at, so add --yes.")
    if not prompt_yes_no(question):
        raise typer.Abort


def format_time(timestamp: datetime | None, zone: str | None = None) -> str:
    """Format `timestamp` in the time zone `zone`, by default the local one."""
    if not timestamp:
        return "never"
    return f"{timestamp.astimezone(ZoneInfo(zone) if zone else None):%Y-%m-%d %H:%M:%S %Z}"


def format_preview(value: Json, limit: int = 100) -> str:
    """Return `value` as one line of at most `limit` characters."""
    text = collapse_whitespace(value[: 2 * limit]) if isinstance(value, str) else exact_json.dumps(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def format_fields(fields: Mapping[str, object]) -> Lines:
    """Return a line for each non-empty value. A value of several lines is indented below its label."""
    return join_lines(
        join_lines([f"  {label}", indent_untrusted(text)]) if "\n" in text else f"  {label:<12} {text}"
        for label, value in fields.items()
        if value and (text := str(value).strip())
    )


def _escape_line(text: str) -> str:
    return text if isinstance(text, Lines) else _replace_unprintable(text).replace("\n", "\\n")


def _replace_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(REPLACEMENT, text.replace("\r\n", "\n"))
