"""Parses RSS, Atom and JSON Feed into entries of one type."""

import io
import json
import re
import time
from calendar import timegm
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urljoin

import feedparser
from feedparser import FeedParserDict

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.polling.poll_failures import SourceError, SourceUnavailableError
from bot0_dagster.sources.polling.shared import html_text
from bot0_dagster.sources.polling.shared.http_client import HttpResponse

_ROOT_END_TAG = re.compile(rb"(?i)</(\w+:)?(rss|feed|rdf)\s*>")
_FEED_LINK_SELECTOR = "link[rel=alternate][href]:is([type*=rss], [type*=atom], [type*=feed])"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """The fields are the keys of a `new_entry` payload."""

    id: str | None
    title: str
    link: str | None
    published: str | None
    updated: str | None
    author: str | None
    # HTML, which is converted only for an entry that is emitted.
    summary: str
    tags: list[str]
    enclosures: list[str | None]


def parse_feed(response: HttpResponse) -> tuple[str, list[Entry]]:
    """Return the feed's title and its entries."""
    if response.body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return _parse_json_feed(response)
    # With a base URL, feedparser would also resolve each guid, and a redirect would then make them all new.
    headers = {"content-type": response.headers.get("content-type", "application/xml")}
    feed = feedparser.parse(
        io.BytesIO(response.body), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
    )
    if not feed.get("version"):
        raise SourceError(f"The response is not a feed.{_describe_feed_link(response)}")
    # Many feeds are not well-formed, and are accepted. A truncated one would lose entries.
    if feed.bozo and not _ROOT_END_TAG.search(response.body.replace(b"\x00", b"")):
        raise SourceUnavailableError("The feed is truncated.")
    return _get_title(feed.feed), [_convert_xml_entry(entry, response.url) for entry in feed.entries]


def _convert_xml_entry(entry: FeedParserDict, base_url: str) -> Entry:
    parts = [entry.get("summary_detail") or {"value": entry.get("summary", "")}, *entry.get("content", [])]
    bodies = [
        html_text.convert_text_to_html(part["value"]) if part.get("type") == "text/plain" else part["value"]
        for part in parts
    ]
    return Entry(
        id=entry.get("id") or None,
        title=_get_title(entry),
        link=_resolve_link(base_url, entry.get("link")),
        published=_format_time(entry.get("published_parsed")),
        # FeedParserDict.get would fall back to `published`, with a warning.
        updated=_format_time(dict.get(entry, "updated_parsed")),
        author=entry.get("author"),
        summary=max(bodies, key=len),
        tags=[tag.term for tag in entry.get("tags", [])],
        enclosures=[
            _resolve_link(base_url, item.href) for item in entry.get("enclosures", []) if item.get("href")
        ],
    )


def _parse_json_feed(response: HttpResponse) -> tuple[str, list[Entry]]:
    try:
        feed = json.loads(response.body)
        return feed.get("title", ""), [_convert_json_item(item, response.url) for item in feed["items"]]
    except ValueError, KeyError, TypeError, AttributeError:
        raise SourceError("The response is not a JSON Feed, or is truncated.") from None


def _convert_json_item(item: dict[str, Json], base_url: str) -> Entry:
    author, *_ = item.get("authors") or [item.get("author") or {}]
    plain_text = item.get("content_text") or item.get("summary") or ""
    return Entry(
        id=None if item.get("id") in (None, "") else str(item["id"]),
        title=item.get("title") or "",
        link=_resolve_link(base_url, item.get("url") or item.get("external_url")),
        published=item.get("date_published"),
        updated=item.get("date_modified"),
        author=author.get("name") if isinstance(author, dict) else author,
        summary=item.get("content_html") or html_text.convert_text_to_html(plain_text),
        tags=item.get("tags") or [],
        enclosures=[_resolve_link(base_url, file.get("url")) for file in item.get("attachments") or []],
    )


def _resolve_link(base_url: str, link: str | None) -> str | None:
    with suppress(ValueError):
        return link and urljoin(base_url, link)
    return link


def _format_time(utc_time: time.struct_time | None) -> str | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromtimestamp(timegm(utc_time), UTC).isoformat() if utc_time else None
    return None


def _get_title(element: FeedParserDict) -> str:
    title, is_html = element.get("title", ""), "html" in element.get("title_detail", {}).get("type", "")
    return html_text.convert_html_to_text(title) if is_html else str(title)


def _describe_feed_link(response: HttpResponse) -> str:
    link = html_text.parse_response(response).css_first(_FEED_LINK_SELECTOR)
    return f" The page names one at {urljoin(response.url, link.attributes['href'])}" if link else ""
