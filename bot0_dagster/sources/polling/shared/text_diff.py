"""A line diff whose cost stays bounded on large pages."""

import difflib
import operator
import re
from collections import Counter
from itertools import takewhile, zip_longest
from typing import NamedTuple

_CONTEXT_LINES = 2
_MAX_LINE_CHARS = 1000
# difflib's time is quadratic in the number of lines.
_MAX_ALIGNED_LINES = 1500
_LINE_SEGMENT = re.compile(rf"[^.,;!?]{{1,{_MAX_LINE_CHARS}}}[.,;!?]*|[.,;!?]+")


class TextDiff(NamedTuple):
    # The removed lines, the added lines, and both with their context.
    before: str
    after: str
    diff: str


def compute_diff(old_text: str, new_text: str) -> TextDiff:
    old, new = _split_lines(old_text), _split_lines(new_text)
    prefix_length = _count_skippable_lines(old, new)
    old, new = old[prefix_length:], new[prefix_length:]
    suffix_length = _count_skippable_lines(old[::-1], new[::-1])
    old, new = old[: len(old) - suffix_length], new[: len(new) - suffix_length]
    if max(len(old), len(new)) <= _MAX_ALIGNED_LINES:
        lines = list(difflib.unified_diff(old, new, n=_CONTEXT_LINES, lineterm=""))[3:]
    else:
        removed = (f"-{line}" for line in (Counter(old) - Counter(new)).elements())
        added = (f"+{line}" for line in (Counter(new) - Counter(old)).elements())
        lines = [line for pair in zip_longest(removed, added) for line in pair if line]
    diff = "\n".join("…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)
    return TextDiff(
        before="\n".join(line[1:] for line in lines if line.startswith("-")),
        after="\n".join(line[1:] for line in lines if line.startswith("+")),
        diff=diff or "Its lines are in another order.",
    )


def _count_skippable_lines(old: list[str], new: list[str]) -> int:
    """Return the length of the common prefix, less the lines that are shown as context."""
    return max(sum(takewhile(bool, map(operator.eq, old, new, strict=False))) - _CONTEXT_LINES, 0)


def _split_lines(text: str) -> list[str]:
    """A long line is split at its punctuation or at a fixed length, so that a change can be located."""
    return [
        segment
        for line in text.splitlines()
        for segment in (_LINE_SEGMENT.findall(line) if len(line) > _MAX_LINE_CHARS else [line])
    ]
