"""Renders a JSON payload as indented plain text, for a notification."""

from collections.abc import Iterator
from itertools import islice

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import truncate_end

_MAX_LINES = 40


def summarize_payload(payload: Json) -> str:
    lines = list(islice(_render_lines(payload), _MAX_LINES + 1))
    if len(lines) > _MAX_LINES:
        lines[-1] = "… [truncated: `bot0 events` has the rest]"
    return "\n".join(lines)


def _render_lines(value: Json) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            if isinstance(item, dict | list) and item:
                yield f"{truncate_end(key, 100)}:"
                yield from (f"  {line}" for line in _render_lines(item))
            else:
                yield f"{truncate_end(key, 100)}: {_render_scalar(item)}"
    elif isinstance(value, list) and value:
        for item in value:
            for index, line in enumerate(_render_lines(item)):
                yield f"  {line}" if index else f"- {line}"
    else:
        yield _render_scalar(value)


def _render_scalar(value: Json) -> str:
    return truncate_end(value if isinstance(value, str) else exact_json.dumps(value), 500)
