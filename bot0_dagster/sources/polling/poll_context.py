"""The interface through which a detector reads its state and reports events."""

import re
import socket
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, format_count
from bot0_dagster.sources.polling.poll_failures import SourceError

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.options import DetectorSource

_MAX_EVENT_BYTES = limits.OUTPUT_BYTES - limits.STATE_BYTES - limits.MB


class PollContext:
    """One poll of `source`."""

    def __init__(
        self, source: DetectorSource, state: Json, browser_socket: socket.socket | None = None
    ) -> None:
        self.source = source
        # What the last successful poll returned, or `{}`.
        self.state = state
        # The control socket of the shared browser. Without it, a poll launches its own.
        self.browser_socket = browser_socket
        # Problems that do not fail the poll. They become the trigger's `last_error`.
        self.warnings: list[str] = []
        self.filtered_count = 0
        self._events: list[Json] = []
        self._event_bytes = 0

    @property
    def is_full(self) -> bool:
        """Whether the poll has reached its limit. Items left out of the state are emitted by the next one."""
        return len(self._events) >= limits.EVENTS_PER_POLL or self._event_bytes > _MAX_EVENT_BYTES

    def emit_event(
        self,
        event_type: str,
        payload: dict[str, Json],
        *,
        content: Json = None,
        previous_text: str = "",
        images: Mapping[str, str] = {},
        skip_filters: bool = False,
    ) -> None:
        """Add an event, unless the options `keywords`, `regex` and `exclude` drop it.

        They are matched against the values in `content`, which defaults to `payload`. `keywords` and `regex`
        are also matched against `previous_text`. `images` maps names to data URLs.
        """
        if not skip_filters:
            text = "\n".join(_iterate_values(payload if content is None else content))
            if (matches := self._match_filters(text, previous_text)) is None:
                self.filtered_count += 1
                return
            payload = payload | {"matched_keywords": matches} if matches else payload
        event = {"type": event_type, "payload": payload} | ({"images": images} if images else {})
        self._events.append(event)
        self._event_bytes += len(exact_json.dumps(event, ascii_only=True))

    def log_message(self, message: str) -> None:
        """Add a line to the poll's log."""
        print(message, file=sys.stderr)

    def run_detector(self) -> str:
        """Call the source's `detect_events`, and return the result as a detection script prints it."""
        try:
            new_state = self.source.detect_events(self)
        except ValueError as error:
            raise SourceError(str(error)) from error
        except (AttributeError, ArithmeticError, LookupError, TypeError) as error:
            raise SourceError(
                f"{type(error).__name__}: {error}. Its state may be of another kind."
            ) from error
        if self.filtered_count:
            self.log_message(f"The filters dropped {format_count(self.filtered_count, 'event')}.")
        result = {"fired": bool(self._events), "events": self._events, "newState": new_state}
        warnings = {"warnings": self.warnings} if self.warnings else {}
        return exact_json.dumps(result | warnings, ascii_only=True)

    def _match_filters(self, text: str, previous_text: str) -> list[str] | None:
        """Return the keywords and regex matches that were found, or None if the event is dropped."""
        source = self.source
        if any(re.search(pattern, text, re.MULTILINE) for pattern in source.exclude):
            return None
        if not (source.keywords or source.regex):
            return []
        text = f"{text}\n{previous_text}"
        folded_text = collapse_whitespace(text).casefold()
        keywords = [word for word in source.keywords if collapse_whitespace(word).casefold() in folded_text]
        matches = [match[0] for pattern in source.regex if (match := re.search(pattern, text, re.MULTILINE))]
        return [*keywords, *matches] or None


def _iterate_values(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_values(item)
    elif value is not None:
        yield str(value)
