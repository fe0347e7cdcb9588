"""Emits an event when the text of a page, or of the selected elements, changes."""

from collections.abc import Callable
from http import HTTPStatus
from typing import TYPE_CHECKING

from selectolax.lexbor import LexborHTMLParser

from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, truncate_end
from bot0_dagster.errors import HttpError
from bot0_dagster.sources.polling.browser import browser_client
from bot0_dagster.sources.polling.browser.render_request import SELECTED_ATTRIBUTE, Capture
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import SourceError
from bot0_dagster.sources.polling.shared import html_text
from bot0_dagster.sources.polling.shared.http_client import HttpClient
from bot0_dagster.sources.polling.shared.text_changes import Observation, compare_with_baseline

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.page.options import BrowserSource, PageSource

# A parsed page, and the CSS selector of the watched elements in it.
type Selection = tuple[LexborHTMLParser, str]


def fetch_page(source: PageSource) -> Selection:
    response = HttpClient(source.target, source.headers, "text/html, */*;q=0.8").fetch_url()
    return html_text.parse_response(response), source.selector


def render_page(source: BrowserSource, context: PollContext) -> Selection:
    capture = Capture(selector=source.selector, marks_strikethrough=source.has_number_condition)
    html = browser_client.render_page(source, capture, context.browser_socket)
    return LexborHTMLParser(html.decode()), source.selector and f"[{SELECTED_ATTRIBUTE}]"


def detect_changes(source: PageSource, context: PollContext, load_page: Callable[[], Selection]) -> Json:
    try:
        document, selector = load_page()
    except HttpError as error:
        if not (source.gone and error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)):
            raise
        if not context.state.get("gone"):
            context.emit_event("gone", {"url": source.target, "status": error.status}, skip_filters=True)
        return context.state | {"gone": True}
    title_element = document.css_first("title")
    title = truncate_end(collapse_whitespace(title_element.text()), 300) if title_element else ""
    texts = html_text.extract_texts(
        document, selector, source.attribute, is_price=source.has_number_condition
    )
    if not (texts if selector else any(texts)):
        problem = f"Nothing matches the selector {source.selector}" if selector else "The page has no text"
        raise SourceError(f"{problem}. If a script builds the page, use the browser.")
    text = next(filter(None, texts), "") if source.has_number_condition else "\n".join(texts)
    observation = Observation(text=text, payload={"url": source.target, "title": title})
    return compare_with_baseline(source, context, observation)
