"""Emits an event for each new entry. The state holds a separate checkpoint for each feed."""

import threading
import time
from concurrent.futures import Future
from http import HTTPStatus
from typing import TYPE_CHECKING

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import truncate_end
from bot0_dagster.detectors.strategies import Memory
from bot0_dagster.sources.polling.feed.entry_identity import identify_entries
from bot0_dagster.sources.polling.feed.entry_parser import Entry, parse_feed
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import AllSourcesFailedError
from bot0_dagster.sources.polling.shared import html_text
from bot0_dagster.sources.polling.shared.http_client import HttpClient, HttpResponse

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.feed.options import FeedSource

_ACCEPT = "application/atom+xml, application/rss+xml, application/feed+json, application/xml;q=0.9, */*;q=0.1"
_CONDITIONAL_HEADERS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
# Some servers respond with 304 although the feed has changed.
_MAX_CONSECUTIVE_304S = 10
# The keys that are retained for entries which are no longer listed.
_RETAINED_KEYS_PER_FEED, _RETAINED_KEYS_PER_TRIGGER = 10_000, 100_000
_MAX_SUMMARY_CHARS = 5000
# Of the poll's timeout, so that a hanging feed leaves time to commit the others.
_FETCH_TIMEOUT_SHARE = 0.7


def detect_entries(source: FeedSource, context: PollContext) -> Json:
    checkpoints = context.state.get("feeds", {})
    fetches = {url: _start_fetch(source, url, checkpoints.get(url, {})) for url in source.url}
    deadline = time.monotonic() + _FETCH_TIMEOUT_SHARE * source.timeout_seconds
    new_checkpoints, errors = {}, []
    for url, fetch in fetches.items():
        try:
            response = fetch.result(max(deadline - time.monotonic(), 0) if len(fetches) > 1 else None)
            new_checkpoints[url] = _process_feed(source, context, url, response, checkpoints.get(url))
        except Exception as error:
            errors.append(error)
            context.warnings.append(f"{url}: {str(error) or 'It timed out.'}")
            if url in checkpoints:
                new_checkpoints[url] = checkpoints[url]
    if len(errors) == len(fetches):
        raise AllSourcesFailedError(" ".join(context.warnings), errors)
    return {"feeds": new_checkpoints}


def _start_fetch(source: FeedSource, url: str, checkpoint: Json) -> Future[HttpResponse]:
    """Fetch in a daemon thread. An executor would block the exit while a server hangs."""
    future: Future[HttpResponse] = Future()
    headers = {header: checkpoint[key] for key, header in _CONDITIONAL_HEADERS.items() if key in checkpoint}
    is_conditional = checkpoint.get("not_modified", 0) < _MAX_CONSECUTIVE_304S

    def fetch_feed() -> None:
        try:
            client = HttpClient(url, source.headers, _ACCEPT)
            future.set_result(client.fetch_url(headers=headers if is_conditional else {}))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=fetch_feed, daemon=True).start()
    return future


def _process_feed(
    source: FeedSource, context: PollContext, url: str, response: HttpResponse, checkpoint: Json
) -> Json:
    """Emit the feed's new entries, and return its next checkpoint."""
    # A feed that is added later, or that has failed from the start, does not emit its history.
    should_emit, checkpoint = checkpoint is not None or not context.state, checkpoint or {}
    if response.status == HTTPStatus.NOT_MODIFIED:
        return checkpoint | {"not_modified": checkpoint.get("not_modified", 0) + 1}
    title, entries = parse_feed(response)
    retained_count = min(_RETAINED_KEYS_PER_FEED, _RETAINED_KEYS_PER_TRIGGER // len(source.url))
    seen_keys = Memory(checkpoint.get("seen", ""), retained_count)
    validators = {key: response.headers[key] for key in _CONDITIONAL_HEADERS if key in response.headers}
    for entry, keys, is_new in identify_entries(entries, source.id, seen_keys):
        if is_new and should_emit and not context.is_full:
            _emit_entry(context, entry, {"feed": url, "feed_title": title})
        elif is_new and checkpoint:
            # The entry is left for the next poll, whose request must therefore be unconditional.
            validators = {}
            continue
        for key in keys:
            seen_keys.add(key)
    return validators | {"seen": seen_keys.text()}


def _emit_entry(context: PollContext, entry: Entry, feed_fields: dict[str, str]) -> None:
    text = html_text.convert_html_to_text(entry.summary)
    payload = vars(entry) | {"summary": truncate_end(text, _MAX_SUMMARY_CHARS)} | feed_fields
    context.emit_event("new_entry", payload, content=[entry.title, entry.author, entry.tags, text])
