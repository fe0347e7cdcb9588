"""Lookup of a record by a prefix of its UUID."""

import re
from collections.abc import Callable, Sequence
from uuid import UUID

from bot0_dagster.errors import NotFoundError


def is_id_prefix(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{8,32}", text.replace("-", "")))


def find_by_id_prefix[T](noun: str, prefix: str, list_in_range: Callable[[UUID, UUID], Sequence[T]]) -> T:
    """Return the only record whose id starts with `prefix`. `noun` names the record in the error."""
    matches: Sequence[T] = []
    if is_id_prefix(prefix):
        digits = prefix.replace("-", "")
        matches = list_in_range(UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f")))
    if len(matches) != 1:
        subject = f"Several {noun}s have" if matches else f"No {noun} has"
        raise NotFoundError(f"{subject} an id that starts {prefix!r}.")
    return matches[0]
