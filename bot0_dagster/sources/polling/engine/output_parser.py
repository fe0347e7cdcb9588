"""Parses and validates the result that a detection script or a detector printed."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import starmap

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.common.text import collapse_whitespace, redact_secrets, to_storable, truncate_end
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.state import State

_OBJECT_AT_LINE_START = re.compile(r'^[ \t\ufeff]*(\{)\s*"', re.MULTILINE)
_IMAGE_URL = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*")
# Each line that starts like an object but does not parse can cost a pass over the output.
_MAX_PARSE_ERRORS = 100


@dataclass(frozen=True, kw_only=True)
class PollOutput:
    events: list[NewEvent]
    # None keeps the previous state.
    state: State | None
    # The rest of stdout, which goes to the log.
    stray_output: str
    warnings: str


def parse_output(stdout: bytes, secrets: Sequence[str]) -> PollOutput:
    """Return the result in `stdout`, with `secrets` redacted. Raise Bot0Error if it violates the contract."""
    # Bytes that are not UTF-8 become lone surrogates, which are then replaced and noted like any other.
    result, stray_output = _find_result(stdout.decode(errors="surrogateescape"))
    fired, events = result["fired"], result.get("events")
    if not isinstance(fired, bool):
        raise Bot0Error('"fired" must be true or false.')
    if not isinstance(events, list) and (fired or events is not None):
        raise Bot0Error('"events" must be a list, and is needed when "fired" is true.')
    events = events or []
    if events and not fired:
        raise Bot0Error('The result has events, but "fired" is false.')
    if len(events) > limits.EVENTS_PER_POLL:
        raise Bot0Error(f"{len(events):,} events are over the limit of {limits.EVENTS_PER_POLL:,} a poll.")
    warnings = result.get("warnings", [])
    if not (isinstance(warnings, list) and all(isinstance(warning, str) for warning in warnings)):
        raise Bot0Error('"warnings" must be a list of strings.')
    if "newState" not in result and (unknown_keys := result.keys() - {"fired", "events", "warnings"}):
        raise Bot0Error(f'The result has {min(unknown_keys)!a} but no "newState".')
    warning_text = redact_secrets(" ".join(map(collapse_whitespace, warnings)), secrets)
    return PollOutput(
        events=[_parse_event(event, number, secrets) for number, event in enumerate(events, 1)],
        state=State.from_value(result["newState"], '"newState"', secrets) if "newState" in result else None,
        stray_output=stray_output,
        warnings=to_storable(truncate_end(warning_text, 2000)),
    )


def _find_result(text: str) -> tuple[dict[str, Json], str]:
    """Return the one JSON object that starts a line and has "fired", and the rest of `text`."""
    result: tuple[dict[str, Json], str] | None = None
    parse_errors: list[str] = []
    position = 0
    while match := _OBJECT_AT_LINE_START.search(text, position):
        try:
            value, position = exact_json.loads_at(text, match.start(1))
        except ValueError as error:
            parse_errors.append(str(error))
            if len(parse_errors) > _MAX_PARSE_ERRORS:
                raise Bot0Error(f"Over {_MAX_PARSE_ERRORS} lines of output are invalid JSON.") from None
            position = match.end()
            continue
        if "fired" in value:
            if result:
                raise Bot0Error("The script printed two results. It must print exactly one.")
            result = value, text[: match.start()] + text[position:].lstrip("\r\n")
    if result:
        return result
    if parse_errors:
        raise Bot0Error(f"The output is not valid JSON: {parse_errors[0]}.")
    raise Bot0Error('The script printed no JSON object with a "fired" field on a line of its own.')


def _parse_event(event: Json, number: int, secrets: Sequence[str]) -> NewEvent:
    if not isinstance(event, dict):
        raise Bot0Error(f'Event {number} must be an object with "type" and "payload".')
    if unknown_keys := event.keys() - {"type", "payload", "id", "images"}:
        raise Bot0Error(f'Event {number} has {min(unknown_keys)!a}, which belongs inside its "payload".')
    event_type = event.get("type", "event")
    if not isinstance(event_type, str) or not 0 < len(event_type) <= 200:
        raise Bot0Error(f'The "type" of event {number} must be a string of 1 to 200 characters.')
    scrubber = Scrubber(secrets)
    return NewEvent(
        type=scrubber.scrub(event_type),
        payload=scrubber.scrub(event.get("payload", {})),
        dedupe_key=_compute_dedupe_key(event_type, event.get("id"), number),
        note=scrubber.note,
        images=_parse_images(event.get("images"), number),
    )


def _parse_images(images: Json, number: int) -> dict[str, str] | None:
    def is_image(name: str, url: Json) -> bool:
        return bool(re.fullmatch(r"\w{1,40}", name) and isinstance(url, str) and _IMAGE_URL.fullmatch(url))

    if images is not None and not (isinstance(images, dict) and all(starmap(is_image, images.items()))):
        raise Bot0Error(f'The "images" of event {number} must map names to data:image/png;base64 URLs.')
    return images or None


def _compute_dedupe_key(event_type: str, event_id: Json, number: int) -> str | None:
    """Return a digest, so that any id fits the index and ids that differ only in a NUL stay distinct."""
    if event_id is None:
        return None
    if isinstance(event_id, bool) or not isinstance(event_id, str | int | Decimal) or event_id == "":
        raise Bot0Error(f'The "id" of event {number} must be a number or a non-empty string.')
    return hashlib.sha256(exact_json.dumps([event_type, event_id], ascii_only=True).encode()).hexdigest()
