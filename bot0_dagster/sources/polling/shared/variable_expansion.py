"""Expands `${VARIABLE}` in a detector's options. Never apply this to content from the source."""

import os
from collections.abc import Callable, Iterable
from urllib.parse import quote_plus

from bot0_dagster.models.agent_file import VARIABLE_PATTERN


def expand_variables(template: str, escape: Callable[[str], str] = str) -> str:
    return VARIABLE_PATTERN.sub(lambda match: escape(os.environ[match["variable"]]), template)


def expand_url(url: str) -> str:
    """Expand the variables in `url`. Those in its query are percent-encoded."""
    address, separator, query = url.partition("?")
    return expand_variables(address) + separator + expand_variables(query, quote_plus)


def expand_headers(headers: Iterable[str]) -> dict[str, str]:
    """Return `NAME: VALUE` lines as a dict, with the variables in each value expanded."""
    parts = (header.partition(":") for header in headers)
    return {name: expand_variables(value).strip() for name, _, value in parts}
