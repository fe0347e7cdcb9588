"""Extracts the visible text of HTML, with one line for each block element."""

import html
import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from bot0_dagster.sources.polling.poll_failures import SourceError
from bot0_dagster.sources.polling.shared.http_client import HttpResponse
from bot0_dagster.sources.polling.shared.number_parser import CENTS_MARKER

_INVISIBLE_TAGS = ["script", "style", "noscript", "template", "iframe", "head"]
_BLOCK_SELECTOR = (
    "address, article, aside, blockquote, br, caption, dd, details, div, dl, dt, fieldset, figcaption, "
    "figure, footer, form, h1, h2, h3, h4, h5, h6, header, hr, legend, li, main, nav, ol, option, p, pre, "
    "section, summary, table, tr, ul"
)
_STRIKETHROUGH_SELECTOR = (
    "del, s, strike, [style*=line-through], [class*=line-through], [class*=strike], [data-a-strike=true]"
)
# The attribute that stands for the text of a void element.
_TEXT_ATTRIBUTES = {"meta": "content", "input": "value", "img": "src"}
# Marks the boundary of a block, since a line break in the markup is only white space.
_BLOCK_BOUNDARY = "\u2029"


def parse_response(response: HttpResponse) -> LexborHTMLParser:
    """Parse an HTML or XML body. Any other text is treated as the content of a `pre` element."""
    content_type = response.headers.get("content-type", "text/html").lower()
    _, text = html_to_unicode(content_type, response.body)
    if "\x00" in text and not re.search("^text/|json|xml|javascript|yaml", content_type):
        raise SourceError(f"The response is {content_type}, not a page.")
    if "xml" in content_type and "html" not in content_type:
        text = re.sub(r"(?s)<!\[CDATA\[(.*?)\]\]>", lambda match: html.escape(match[1]), text)
    return LexborHTMLParser(text if re.search("html|xml", content_type) else convert_text_to_html(text))


def convert_text_to_html(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


def convert_html_to_text(fragment: str) -> str:
    return "\n".join(extract_texts(LexborHTMLParser(fragment)))


def extract_texts(
    document: LexborHTMLParser, selector: str = "", attribute: str = "", *, is_price: bool = False
) -> list[str]:
    """Return the text, or the `attribute`, of each element that matches `selector`. This edits `document`."""
    elements = document.css(selector or "body")
    if is_price:
        _normalize_prices(document)
    overrides = [_get_text_override(element, attribute) for element in elements]
    if attribute:
        return [text for text in overrides if text is not None]
    document.strip_tags(_INVISIBLE_TAGS)
    for node in _iterate_text_nodes(document, "pre"):
        node.replace_with(node.text().replace("\n", _BLOCK_BOUNDARY))
    for separated_selector, separator in ((_BLOCK_SELECTOR, _BLOCK_BOUNDARY), ("td, th, button", " ")):
        for element in document.css(separated_selector):
            element.insert_before(separator)
            element.insert_after(separator)
    return [
        _normalize_lines(element.text()) if text is None else text
        for element, text in zip(elements, overrides, strict=True)
    ]


def _normalize_prices(document: LexborHTMLParser) -> None:
    """Remove struck-out text, and mark two digits in an element of their own as possible cents."""
    for node in _iterate_text_nodes(document, _STRIKETHROUGH_SELECTOR):
        node.replace_with(" ")
    for element in document.css("sup, span, small, b, i, em, strong"):
        if re.fullmatch(r"\d\d", element.text().strip()):
            element.insert_before(CENTS_MARKER)


def _iterate_text_nodes(document: LexborHTMLParser, selector: str) -> Iterator[LexborNode]:
    for element in document.css(selector):
        # A list, since the caller replaces the nodes.
        yield from [node for node in element.traverse(include_text=True) if node.is_text_node]


def _get_text_override(element: LexborNode, attribute: str) -> str | None:
    """Return `attribute` if it is given, or else the content of an element that displays no text."""
    if name := attribute or _TEXT_ATTRIBUTES.get(element.tag or ""):
        return (element.attributes[name] or "") if name in element.attributes else None
    return element.text().strip() if element.tag in _INVISIBLE_TAGS else None


def _normalize_lines(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split(_BLOCK_BOUNDARY))))
