"""Keeps text that an agent writes to a CSV or TSV file from being read as a formula."""

import re
from collections.abc import Callable
from pathlib import Path

from bot0_dagster.agent.undo.file_journal import Journal, lock_path
from bot0_dagster.common import limits
from bot0_dagster.models.file_change import FileChange, read_stamp

NOTE = "A cell that a spreadsheet would run as a formula was prefixed with ' to keep it text."

_FORMULA_START = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(
    r"\s*[+-]\s?([$€£¥]?\d[\d.,'\u00a0\u202f]*( \d{3}[\d.,]*)*|\.\d+)?([eE][+-]?\d+)?\s?[%$€£¥]?\s*"
)
_SHELL_QUOTING = re.compile(r"""['"\\]""")
_DELIMITER_SAMPLE_CHARS = 4096


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def find_delimiter(path: Path, start: str) -> str:
    """Return the most frequent delimiter outside quotes in `start`, the file's first characters."""
    if path.suffix.lower() == ".tsv":
        return "\t"
    lines = re.sub(r'"[^"]*"', "", start[:_DELIMITER_SAMPLE_CHARS]).splitlines()
    # A title or a blank row may come before the header.
    header = next((line for line in lines if re.search("[,;\t]", line)), "")
    return max(",;\t", key=header.count)


def list_cells(text: str, delimiter: str) -> list[str]:
    return [cell["value"] for cell in _compile_cell_pattern(delimiter).finditer(text)]


def escape_formulas(text: str, delimiter: str, is_new: Callable[[str], bool]) -> str:
    """Prefix `'` to each formula cell for which `is_new` holds. Every other character stays as it is."""

    def escape_cell(cell: re.Match[str]) -> str:
        value = cell["value"]
        is_formula = _FORMULA_START.match(value or cell["rest"]) and not _NUMBER.fullmatch(value)
        return f"{cell['opening']}'{value}{cell['rest']}" if is_formula and is_new(value) else cell[0]

    return _compile_cell_pattern(delimiter).sub(escape_cell, text)


def escape_typed_formulas(journal: Journal, command: str) -> bool:
    """Escape the formulas that `command` contains and has written, and return whether there were any.

    A formula that the command copied from another file is kept.
    """
    escaped_changes = [change for change in journal.open_changes if _escape_file(journal, change, command)]
    return bool(escaped_changes)


def _compile_cell_pattern(delimiter: str) -> re.Pattern[str]:
    """The csv module would not preserve the file's quoting and line endings."""
    unquoted = f"[^{delimiter}\r\n]*+"
    value = f'(?(quote)(?:[^"]++|"")*+|{unquoted})'
    return re.compile(
        f'(?P<opening>\ufeff?(?P<quote> *")?)(?P<value>{value})(?P<rest>{unquoted}.?)', re.DOTALL
    )


def _escape_file(journal: Journal, change: FileChange, command: str) -> bool:
    path, stamp = change.path, read_stamp(change.path)
    offset = change.appended_range.start if change.kind == "append" else 0
    is_changed = stamp and stamp != change.before and stamp[0] - offset <= limits.FILE_BYTES
    if not (is_changed and is_spreadsheet(path)) or path.is_symlink():
        return False
    # Latin-1 maps each byte to one character, which preserves the file's own encoding.
    typed_text = _SHELL_QUOTING.sub("", command.encode(errors="replace").decode("latin-1"))
    with lock_path(path), path.open("rb") as file:
        delimiter = find_delimiter(path, file.read(limits.MB).decode("latin-1"))
        file.seek(offset)
        text = file.read().decode("latin-1")
        old_cells = set(list_cells(journal.get_original_content(change).decode("latin-1"), delimiter))
        escaped = escape_formulas(
            text, delimiter, lambda cell: cell not in old_cells and _SHELL_QUOTING.sub("", cell) in typed_text
        )
        if escaped != text:
            with path.open("r+b") as output:
                output.seek(offset)
                output.write(escaped.encode("latin-1"))
            journal.set_append_end(path, None)
    return escaped != text
