"""Compares the text of a page or an image with the baseline in the state."""

import base64
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, redact_secrets, truncate_end
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.shared.number_parser import CENTS_MARKER, parse_number
from bot0_dagster.sources.polling.shared.text_diff import compute_diff
from bot0_dagster.sources.polling.shared.text_options import TextOptions

_MAX_UNCOMPRESSED_CHARS = 100_000
_MAX_PAYLOAD_CHARS = 20_000


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The text that a poll read, and what an event about it carries."""

    text: str
    payload: dict[str, Json]
    images: Mapping[str, str] = field(default_factory=dict)


def compare_with_baseline(options: TextOptions, context: PollContext, observation: Observation) -> Json:
    """Emit an event if the text changed, or its number met a condition. Return the next state."""
    state, secrets = context.state, [os.environ[name] for name in context.source.list_secret_variables()]
    raw_text = redact_secrets(observation.text, secrets)
    text = _remove_ignored(options, raw_text)
    if not state:
        excerpt = truncate_end(collapse_whitespace(text.replace(CENTS_MARKER, " ")), 300)
        context.log_message(f"It reads: {excerpt or 'nothing. If a script fills it in, use the browser.'}")
    if options.has_number_condition:
        return _compare_number(options, context, observation, text)
    if baseline := {name: state[name] for name in ("text", "packed") if name in state}:
        if (previous_text := _remove_ignored(options, _decode_baseline(baseline))) == text:
            return baseline
        diff = compute_diff(previous_text, text)
        excerpts = {name: truncate_end(part, _MAX_PAYLOAD_CHARS) for name, part in diff._asdict().items()}
        context.emit_event(
            "changed",
            observation.payload | excerpts,
            content=diff.after,
            previous_text=diff.before,
            images=observation.images,
        )
    return _encode_baseline(raw_text)


def _encode_baseline(text: str) -> dict[str, str]:
    if len(text) <= _MAX_UNCOMPRESSED_CHARS:
        return {"text": text}
    return {"packed": base64.b64encode(zlib.compress(text.encode(errors="replace"))).decode()}


def _decode_baseline(baseline: dict[str, Json]) -> str:
    if "text" in baseline:
        return str(baseline["text"])
    return zlib.decompress(base64.b64decode(baseline["packed"])).decode()


def _remove_ignored(options: TextOptions, text: str) -> str:
    for pattern in options.ignore:
        text = re.sub(pattern, "", text, flags=re.MULTILINE)
    return "\n".join(filter(None, map(collapse_whitespace, text.split("\n"))))


def _compare_number(options: TextOptions, context: PollContext, observation: Observation, text: str) -> Json:
    state, number = context.state, parse_number(text, options.locale)
    was_price = state.get("is_price")
    # In place of a price, a number with no currency is something else, as in "Sold out until 12 May".
    if number is None or (was_price and not number.has_currency and re.search(r"[^\W\d]{4}", text)):
        excerpt = truncate_end(collapse_whitespace(text), 100)
        context.log_message(f"There is no {'price' if was_price else 'number'} in {excerpt!r}.")
        return {name: state[name] for name in ("value", "from", "is_price") if name in state}
    value, previous = number.value, Decimal(state["value"]) if "value" in state else None
    movements, reference = _evaluate_movement(options, Decimal(state.get("from", value)), value)
    conditions = _list_crossed_limits(options, previous, value) + movements
    if not state:
        context.log_message(f"Its number is {value}.")
        if conditions:
            context.log_message(
                f"It is already {conditions[0]} the limit. "
                "After a seeding poll, it fires only on crossing it again."
            )
    if conditions:
        excerpt = truncate_end(text.replace(CENTS_MARKER, " "), 300)
        details = {"conditions": conditions, "before": previous, "after": value, "text": excerpt}
        context.emit_event(
            conditions[0], observation.payload | details, content=text, images=observation.images
        )
    return {"value": str(value), "from": str(reference), "is_price": number.has_currency}


def _list_crossed_limits(options: TextOptions, previous: Decimal | None, value: Decimal) -> list[str]:
    crossed = []
    if (
        options.below is not None
        and value < options.below
        and (previous is None or previous >= options.below)
    ):
        crossed.append("below")
    if (
        options.above is not None
        and value > options.above
        and (previous is None or previous <= options.above)
    ):
        crossed.append("above")
    return crossed


def _evaluate_movement(options: TextOptions, reference: Decimal, value: Decimal) -> tuple[list[str], Decimal]:
    """Return `dropped` or `rose` if the move from `reference` fires, and the next reference.

    Small steps accumulate: the reference is the last value that fired or moved in an unwatched direction.
    """
    directions = [name for name in ("dropped", "rose") if getattr(options, name)]
    if not directions and options.change_percent:
        directions = ["dropped", "rose"]
    direction = "dropped" if value < reference else "rose"
    if direction not in directions:
        return [], value
    if value != reference and abs(value - reference) * 100 >= abs(reference) * (options.change_percent or 0):
        return [direction], value
    return [], reference
