"""Emits an event for each new item of a JSON endpoint or a Composio tool."""

from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING

import jmespath

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import truncate_end
from bot0_dagster.detectors import strategies
from bot0_dagster.sources.polling.api.pagination import Paginator, SimulatedResponseError
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import SourceError

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.api.options import ApiSource

# The first poll reads no more than this of a list that starts with the newest item.
_MAX_SEED_PAGES = 10
# The state after a seeding dry run that could not run its Composio tool. The first poll seeds instead.
_UNSEEDED_STATE = {"seed_at_next_poll": True}


def detect_items(source: ApiSource, context: PollContext) -> Json:
    try:
        # A seeding poll emits into a context that is discarded.
        return _emit_new_items(
            source, PollContext(source, {}) if context.state == _UNSEEDED_STATE else context
        )
    except SimulatedResponseError:
        return context.state or _UNSEEDED_STATE


def _emit_new_items(source: ApiSource, context: PollContext) -> Json:
    state, is_hashed = context.state, source.strategy == "hash"
    tracker = _create_tracker(source, state)
    items, is_partial = _fetch_items(source, state, tracker)
    new_items = [item for item in items if tracker.is_new(item)]
    for item in new_items:
        if not context.is_full and tracker.is_new(item):
            payload = item if isinstance(item, dict) else {"value": item}
            context.emit_event("changed" if is_hashed else "new_item", payload)
        elif state and context.is_full:
            break
        tracker.add(item)
    new_state = tracker.state
    if is_hashed and not new_items and state.get("content_hash") not in (None, new_state["content_hash"]):
        context.emit_event("removed", {"items_left": len(items)}, content=items)
    return new_state | ({"partial": True} if is_partial else {})


def _create_tracker(source: ApiSource, state: Json) -> strategies.Tracker:
    match source.strategy:
        case "seen":
            return strategies.SeenIds(state, _build_id_getter(source))
        case "cursor":
            return strategies.Cursor(state, _build_id_getter(source))
        case "timestamp":
            return strategies.Timestamp(state, _build_id_getter(source), _build_getter(source.time, "time"))
        case "hash":
            return strategies.Hash(state)


def _build_id_getter(source: ApiSource) -> Callable[[Json], Json]:
    """Without the option `id`, an item that is not an object is its own id."""
    get_id = _build_getter(source.id or "id", "id")
    return get_id if source.id else lambda item: get_id(item) if isinstance(item, dict) else item


def _build_getter(path: str, option_name: str) -> Callable[[Json], Json]:
    expression = jmespath.compile(path)

    def get_value(item: Json) -> Json:
        if (value := expression.search(item)) in (None, ""):
            excerpt = truncate_end(exact_json.dumps(item), 200)
            raise SourceError(
                f"An item has nothing at {path}. Check the options items and {option_name}: {excerpt}"
            )
        return value

    return get_value


def _fetch_items(source: ApiSource, state: Json, tracker: strategies.Tracker) -> tuple[list[Json], bool]:
    """Return the items, oldest first if the order is known, and whether older ones were never fetched."""
    items: list[Json] = []
    is_partial, is_newest_first, last_seen_index = bool(state.get("partial")), False, None
    for page_number, page in enumerate(Paginator(source), 1):
        if page_number > source.max_pages:
            hint = "Raise max_pages" if is_newest_first else "If the newest come first, set newest_first"
            raise SourceError(f"There are over {source.max_pages} pages to read. {hint}.")
        if page_number == 1:
            is_newest_first = _is_newest_first(source, page)
        seen_indexes = [index for index, item in enumerate(page, len(items)) if not tracker.is_new(item)]
        items += page
        if is_newest_first:
            is_past_seen_items = is_partial and last_seen_index is not None and not seen_indexes
            last_seen_index = max(seen_indexes, default=last_seen_index)
            if (page and len(seen_indexes) == len(page)) or is_past_seen_items:
                break
            if not state and page_number == min(_MAX_SEED_PAGES, source.max_pages):
                return items[::-1], True
    if is_partial and last_seen_index is not None:
        del items[last_seen_index + 1 :]
    return items[::-1] if is_newest_first else items, is_partial


def _is_newest_first(source: ApiSource, page: list[Json]) -> bool:
    """Infer the order from descending times, or descending numeric ids, unless an option states it."""
    if source.strategy == "hash" or source.newest_first:
        return source.strategy != "hash"
    if source.time:
        ranks = list(map(strategies.Timestamp.rank, map(_build_getter(source.time, "time"), page)))
    else:
        ranks = [strategies.as_number(key) or Decimal(0) for key in map(_build_id_getter(source), page)]
    return len(set(ranks)) > 2 and all(earlier >= later for earlier, later in pairwise(ranks))
