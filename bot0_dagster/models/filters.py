"""JMESPath filters, which drop an event before any response runs."""

import json
import re
from dataclasses import replace

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from bot0_dagster.common import exact_json
from bot0_dagster.common.text import collapse_whitespace, to_storable, truncate_end
from bot0_dagster.models.event import NewEvent

_LITERAL = re.compile(r"'[^']*'|`[^`]*`|\bnull\b")
# Each call of the hook lets other threads run, which the C parser would block for a whole large payload.
_decoder = json.JSONDecoder(object_hook=lambda fields: fields)


def validate_filter(expression: str) -> None:
    # In JMESPath a bare or double-quoted word names a field, so the filter would drop everything.
    unquoted = _LITERAL.sub("''", expression)
    if re.search(r"""[=!]=\s*("|\w+\s*($|[&|)\]]))""", unquoted):
        raise ValueError("write text in single quotes, as 'opened', and other values in backticks, as `1`")
    try:
        jmespath.search(expression, {})
    except JMESPathTypeError:
        pass
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(collapse_whitespace(str(error)).rstrip(" ^")) from None


def reads_whole_payload(expression: str) -> bool:
    """Whether `expression` uses `@` as a value, which is how a filter reads a text payload."""
    return bool(re.search(r"@\s*([,)=!]|$)", _LITERAL.sub("''", expression)))


def apply_filter(expression: str, event: NewEvent) -> NewEvent | None:
    """Return `event` if it matches, or else None. If the filter fails on it, return it with a note."""
    if not expression:
        return event
    try:
        result = jmespath.search(expression, _decoder.decode(exact_json.dumps(event.payload)))
    except (JMESPathError, ValueError, TypeError) as error:
        if isinstance(error, JMESPathTypeError) and error.current_value is None:
            return None
        return replace(event, note=to_storable(f"the filter failed on it: {truncate_end(str(error), 200)}"))
    return None if result is None or result is False or result in ("", [], {}) else event
