"""Matches absolute paths against a watch's include and exclude globs.

The syntax is that of `fnmatch`, as in Agentmd, so `*` in a glob with a slash also matches slashes.
"""

import fnmatch
import re
from collections.abc import Iterable

import bracex

_MAX_ALTERNATIVES = 1000


def validate_glob(glob: str) -> None:
    try:
        _expand_alternatives(glob, _MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException, RecursionError:
        raise ValueError(f"{glob[:60]!r} expands to more than {_MAX_ALTERNATIVES:,} globs") from None


def compile_globs(globs: Iterable[str]) -> re.Pattern[str] | None:
    """Return a case-insensitive pattern for the paths that match any of `globs`, or None if there is none."""
    patterns = [_translate_glob(alternative) for glob in globs for alternative in _expand_alternatives(glob)]
    return re.compile("|".join(patterns), re.IGNORECASE) if patterns else None


def _expand_alternatives(glob: str, limit: int = 0) -> list[str]:
    """Expand braces, and each `/**/`, which also matches no directory. A `limit` of 0 is no limit."""
    # bracex would take `${` for a shell variable.
    pattern = glob.replace("${", "[$]{").replace("/**/", "/{**/,}")
    return bracex.expand(pattern, keep_escapes=True, limit=limit)


def _translate_glob(glob: str) -> str:
    """A glob without a slash matches the file name. Any other matches the whole path, or a suffix of it."""
    glob = glob.removeprefix("./")
    if "/" not in glob:
        return "(?s:.*/)(?![^/]*/)" + fnmatch.translate(glob)
    return fnmatch.translate(glob if glob.startswith(("/", "*")) else f"*/{glob}")
