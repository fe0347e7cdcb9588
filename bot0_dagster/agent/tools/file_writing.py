"""The tools that change files. Each change is journaled, under a lock that parallel attempts share."""

import codecs
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from bot0_dagster.agent.approval_policy import is_call_granted
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tool_interrupts import ApprovalRequiredError
from bot0_dagster.agent.tools import spreadsheets
from bot0_dagster.agent.tools.declaration import (
    Arguments,
    Effects,
    ToolContext,
    declare_tool,
    has_built_in_tools,
)
from bot0_dagster.agent.tools.file_reading import find_file
from bot0_dagster.agent.undo.file_journal import Journal, lock_path
from bot0_dagster.common import limits
from bot0_dagster.common.text import format_count
from bot0_dagster.db import triggers
from bot0_dagster.errors import ToolError

_WRITES_PATH = Effects(has_side_effects=True, write_target="files", path_parameters=("path",))
# An append reads at most this many bytes from each end of the file.
_SAMPLE_BYTES = limits.MB


@declare_tool(_WRITES_PATH, is_offered=has_built_in_tools)
def file_write(context: ToolContext, path: str, content: str) -> str:
    """Create a file, or replace all of it."""
    with _prepare_write(context, path) as (file, journal):
        old_text = _read_bytes(file, 0, limits.FILE_BYTES).decode(errors="replace")
        bom = "\ufeff" * old_text.startswith("\ufeff")
        note = _replace_text(context, journal, file, old_text, bom + content.removeprefix(bom))
    return f"Wrote {file}.{note}"


@declare_tool(_WRITES_PATH, is_offered=has_built_in_tools)
def file_append(context: ToolContext, path: str, content: str) -> str:
    """Add text to the end of a file, starting on a new line. Safe beside other sessions."""
    with _prepare_write(context, path) as (file, journal):
        start = _decode_text(file, _read_bytes(file, 0, _SAMPLE_BYTES), is_complete=False)
        # The sample may start inside a character, so its leading continuation bytes are dropped.
        end = _decode_text(
            file, _read_bytes(file, -_SAMPLE_BYTES, _SAMPLE_BYTES).lstrip(bytes(range(128, 192)))
        )
        lacks_final_newline = end and not end.endswith("\n") and not content.startswith("\n")
        text, note = _escape_formulas(file, start or content, "", content)
        data = _convert_line_endings("\n" * bool(lacks_final_newline) + text, crlf="\r\n" in end).encode()
        journal.record_append(file)
        with _ignore_own_write(context, file), file.open("ab") as output:
            output.write(data)
    return f"Appended to {file}.{note}"


@declare_tool(_WRITES_PATH, is_offered=has_built_in_tools)
def file_edit(
    context: ToolContext, path: str, old_text: str, new_text: str, replace_all: bool = False
) -> str:
    """Replace `old_text`, which must match once unless `replace_all`. If it is empty, create the file."""
    if old_text:
        find_file(context.attempt.path_policy, path, size_limit=limits.FILE_BYTES)
    with _prepare_write(context, path) as (file, journal):
        text = _decode_text(file, _read_bytes(file, 0, limits.FILE_BYTES))
        old, new = (_convert_line_endings(part, crlf="\r\n" in text) for part in (old_text, new_text))
        if text and not old:
            raise ToolError(f"{path} exists already. Give the text to replace.")
        if (match_count := text.count(old)) != 1 and not (match_count and replace_all):
            raise ToolError(f"old_text matches {format_count(match_count, 'time')} in {path}.")
        note = _replace_text(context, journal, file, text, text.replace(old, new))
    return f"Edited {file}.{note}"


@declare_tool(replace(_WRITES_PATH, path_parameters=("source", "destination")), is_offered=has_built_in_tools)
def file_move(context: ToolContext, source: str, destination: str) -> str:
    """Move or rename a file. It replaces any file at `destination`."""
    policy = context.attempt.path_policy
    file, target = find_file(policy, source, is_write=True), policy.check_path(destination, is_write=True)
    if target.is_dir() or destination.endswith("/"):
        target = policy.check_path(str(target / file.name), is_write=True)
    if target.is_dir():
        raise ToolError(f"{target} is a directory.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with lock_path(target), open_journal(context) as journal:
        journal.record_move(file, target)
        with _ignore_own_write(context, file, target):
            shutil.move(file, target)
    return f"Moved it to {target}."


def _describe_deletion(attempt: AttemptState, arguments: Arguments) -> str:
    return f"it deletes {attempt.path_policy.check_path(arguments['path'], is_write=True)}"


@declare_tool(
    replace(_WRITES_PATH, deletes_files=True), is_offered=has_built_in_tools, get_risk=_describe_deletion
)
def file_delete(context: ToolContext, path: str) -> str:
    """Delete a file."""
    file = find_file(context.attempt.path_policy, path, is_write=True)
    with lock_path(file), open_journal(context) as journal:
        journal.record_replace(file)
        with _ignore_own_write(context, file):
            file.unlink()
    return f"Deleted {file}."


def open_journal(context: ToolContext) -> Journal:
    is_granted = is_call_granted(context)

    def check_path(path: Path) -> None:
        if not is_granted and context.attempt.path_policy.is_loadable(path):
            raise ApprovalRequiredError(f"it changes {path}, which a command of yours may load as code")

    return Journal(context.attempt.claim.id, is_granted, check_path)


@contextmanager
def _prepare_write(context: ToolContext, path_text: str) -> Iterator[tuple[Path, Journal]]:
    file = context.attempt.path_policy.check_path(path_text, is_write=True).resolve()
    if file.exists() and not file.is_file():
        raise ToolError(f"{file} is not a file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with lock_path(file), open_journal(context) as journal:
        yield file, journal


def _ignore_own_write(context: ToolContext, *paths: Path) -> AbstractContextManager[None]:
    trigger = triggers.get_trigger(context.attempt.claim.trigger_id)
    return trigger.source.ignore_own_writes(trigger, paths) if trigger else nullcontext()


def _read_bytes(file: Path, offset: int, size: int) -> bytes:
    """A negative `offset` counts from the end. A missing file is empty."""
    with suppress(FileNotFoundError), file.open("rb") as source:
        source.seek(offset if offset >= 0 else max(source.seek(0, os.SEEK_END) + offset, 0))
        return source.read(size)
    return b""


def _decode_text(file: Path, data: bytes, is_complete: bool = True) -> str:
    """Raise ToolError unless `data` is UTF-8 text. Writing UTF-8 into another encoding would corrupt it."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return codecs.getincrementaldecoder("utf-8")().decode(data, final=is_complete)
    raise ToolError(f"{file} is not UTF-8 text, so it was left as it is.")


def _replace_text(context: ToolContext, journal: Journal, file: Path, old_text: str, new_text: str) -> str:
    text, note = _escape_formulas(file, new_text, old_text, new_text)
    data = text.encode()
    journal.record_replace(file)
    with _ignore_own_write(context, file):
        file.write_bytes(data)
    return note


def _escape_formulas(file: Path, start: str, old_text: str, new_text: str) -> tuple[str, str]:
    """Return the text to write, and any note for the model. Formulas that `old_text` has are the owner's."""
    if not spreadsheets.is_spreadsheet(file):
        return new_text, ""
    delimiter = spreadsheets.find_delimiter(file, start)
    old_cells = set(spreadsheets.list_cells(old_text, delimiter))
    escaped = spreadsheets.escape_formulas(new_text, delimiter, lambda cell: cell not in old_cells)
    return escaped, "" if escaped == new_text else f" {spreadsheets.NOTE}"


def _convert_line_endings(text: str, crlf: bool) -> str:
    return re.sub(r"\r?\n", "\r\n", text) if crlf else text
