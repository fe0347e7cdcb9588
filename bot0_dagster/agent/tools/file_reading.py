"""The tools that read files."""

import difflib
import glob
import json
import mimetypes
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import PositiveInt

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.sandbox.path_policy import PathPolicy
from bot0_dagster.agent.tool_threads import run_in_thread
from bot0_dagster.agent.tools.declaration import Effects, Image, ToolContext, declare_tool, has_built_in_tools
from bot0_dagster.common import limits
from bot0_dagster.common.text import format_count, read_user_file
from bot0_dagster.config import get_settings
from bot0_dagster.db import file_changes, triggers
from bot0_dagster.errors import ToolError
from bot0_dagster.models.taint import Taint
from bot0_dagster.sources.file_watch.tree import WatchedTree
from bot0_dagster.system import subprocesses

_MAX_UNPAGED_LINES = 500
_MAX_GLOB_RESULTS = 100
_MAX_GLOB_CANDIDATES = 100_000
_MAX_NAME_CANDIDATES = 10_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PDF_TIMEOUT_SECONDS = 300


@declare_tool(Effects(has_side_effects=False, reads_local_data=True), is_offered=has_built_in_tools)
async def file_read(
    context: ToolContext,
    path: str,
    offset: PositiveInt | None = None,
    limit: PositiveInt | None = None,
    with_line_numbers: bool = True,
    column: PositiveInt = 1,
) -> str | Image:
    """Read a text file, a PDF's text or an image. Past 500 lines, give `offset` (from 1) and `limit`."""
    media_type, _ = mimetypes.guess_file_type(path)
    size_limit = limits.IMAGE_BYTES if media_type in _IMAGE_TYPES else limits.FILE_BYTES
    file = await run_in_thread(_prepare_read, context.attempt, path, size_limit)
    if media_type in _IMAGE_TYPES:
        return Image(await run_in_thread(file.read_bytes), media_type)
    first_line = offset or 1
    last_line = first_line - 1 + (limit or _MAX_UNPAGED_LINES)
    if media_type == "application/pdf":
        text = await _extract_pdf_text(file, last_line + 1)
    else:
        text = await run_in_thread(read_user_file, file, limits.FILE_BYTES)
    lines = text.removesuffix("\n").split("\n")
    if len(lines) > _MAX_UNPAGED_LINES and not (offset or limit):
        total = f"over {_MAX_UNPAGED_LINES}" if media_type == "application/pdf" else f"{len(lines):,}"
        raise ToolError(f"{path} has {total} lines. Read a part of it with offset and limit.")
    if first_line > len(lines):
        raise ToolError(f"{path} has only {format_count(len(lines), 'line')}.")
    return "\n".join(
        _paginate_lines(lines[first_line - 1 : last_line], first_line, column, with_line_numbers)
    )


@declare_tool(Effects(has_side_effects=False), is_offered=has_built_in_tools)
def file_glob(context: ToolContext, pattern: str) -> str:
    """List up to 100 files that match a pattern, such as `**/*.csv`."""
    policy = context.attempt.path_policy
    literal_prefix, wildcard_suffix = re.split(r"(?=(?<![^/])[^/]*[*?\[])|$", pattern, maxsplit=1)
    start = policy.check_path(literal_prefix or str(policy.base_directory))
    names = glob.iglob(wildcard_suffix, root_dir=start, recursive=True) if wildcard_suffix else [""]  # noqa: PTH207 (it is lazy)
    allowed = _filter_allowed(policy, (start / name for name in islice(names, _MAX_GLOB_CANDIDATES)))
    files = sorted(islice((str(path) for path in allowed if path.is_file()), _MAX_GLOB_RESULTS + 1))
    if files:
        is_outside = _has_outside_content(context.attempt, map(Path, files))
        context.attempt.add_taint(Taint.from_source("file_glob", is_outside=is_outside, is_local=True))
    truncation_note = ["[truncated: there are more]"] if len(files) > _MAX_GLOB_RESULTS else []
    return "\n".join([*files[:_MAX_GLOB_RESULTS], *truncation_note]) or "No file matches."


def find_file(
    policy: PathPolicy, path_text: str, *, is_write: bool = False, size_limit: int | None = None
) -> Path:
    """Return the existing file that `path_text` names. The error for a missing one has the nearest name."""
    file = policy.check_path(path_text, is_write=is_write)
    if not file.exists():
        nearest = _find_nearest_path(policy, file)
        # Escaped, since the difference may be a character that looks like another.
        hint = f" The nearest name is {json.dumps(str(nearest))}." if nearest else ""
        raise ToolError(f"{file} does not exist.{hint}")
    if not file.is_file():
        raise ToolError(f"{file} is not a file.")
    if size_limit and file.stat().st_size > size_limit:
        raise ToolError(f"{file} is over the limit of {size_limit // limits.MB} MB.")
    return file


def _find_nearest_path(policy: PathPolicy, path: Path) -> Path | None:
    if path.exists():
        return path
    if not (directory := _find_nearest_path(policy, path.parent)) or not directory.is_dir():
        return None
    names = {entry.name.casefold(): entry for entry in islice(directory.iterdir(), _MAX_NAME_CANDIDATES)}
    matches = (names[name] for name in difflib.get_close_matches(path.name.casefold(), names, cutoff=0.7))
    return next(_filter_allowed(policy, matches), None)


def _filter_allowed(policy: PathPolicy, paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(ToolError):
            yield policy.check_path(str(path))


def _prepare_read(attempt: AttemptState, path_text: str, size_limit: int) -> Path:
    file = find_file(attempt.path_policy, path_text, size_limit=size_limit)
    if _has_outside_content(attempt, [file]):
        attempt.add_taint(Taint(outside_source="file_read"))
    return file


def _has_outside_content(attempt: AttemptState, files: Iterable[Path]) -> bool:
    """A file is outside content if an agent wrote it, or if a watch expects files to arrive there."""
    if attempt.taint.outside_source:
        return True
    trees = [WatchedTree(watch) for watch in triggers.list_local_watches()]
    return any(
        any(tree.covers(str(path)) for tree in trees) or file_changes.is_changed_by_agent(path)
        for path in map(Path.resolve, files)
    )


def _paginate_lines(lines: list[str], first_line: int, column: int, with_line_numbers: bool) -> Iterator[str]:
    """Yield `lines` from `column` of the first until the page is full, and then how to continue."""
    free_chars = limits.TOOL_PAGE_CHARS
    for line_number, line in enumerate(lines, first_line):
        start = column - 1 if line_number == first_line else 0
        prefix = f"{line_number}\t" if with_line_numbers else ""
        if len(line) - start > free_chars:
            # Only a line that no result could hold is split.
            end = start + free_chars if line_number == first_line else 0
            yield from [prefix + line[start:end]] if end else []
            yield f"[There is more: call again with offset={line_number}, column={end + 1}]"
            return
        yield prefix + line[start:]
        free_chars -= len(prefix) + len(line) - start + 1


async def _extract_pdf_text(file: Path, line_count: int) -> str:
    """Extract in a subprocess, which can be killed and does not hold the GIL against other attempts."""
    command = [sys.executable, "-P", "-m", f"{__package__}.pdf_text", str(file), str(line_count)]
    environment = get_settings().build_public_environment()
    result = await subprocesses.run_process_async(
        command, cwd=file.parent, env=environment, timeout=_PDF_TIMEOUT_SECONDS
    )
    if result.exit_code != 0:
        cause = (
            subprocesses.format_log_tail(result.stderr, []).rpartition("\n")[2]
            if result.exit_code
            else result.termination
        )
        raise ToolError(f"Cannot read {file} as a PDF: {cause}")
    if not result.stdout.strip() and result.stdout.count(b"\n") < line_count:
        raise ToolError(f"{file} holds no text. It may be a scan.")
    return result.stdout.decode()
