"""Fetches the pages of a JSON endpoint or a Composio tool."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import jmespath
import simplejson
from jmespath.exceptions import JMESPathError
from w3lib.encoding import http_content_type_encoding

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import collapse_whitespace, truncate_end
from bot0_dagster.detectors.strategies import digest
from bot0_dagster.errors import Bot0Error, HttpError
from bot0_dagster.models.poll import SIMULATED_KEY
from bot0_dagster.sources.polling.poll_failures import SourceError
from bot0_dagster.sources.polling.shared.http_client import HttpClient, HttpResponse
from bot0_dagster.sources.polling.shared.variable_expansion import expand_variables

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.api.options import ApiSource

_JSON_TYPE = "application/json"


class SimulatedResponseError(Exception):
    """The proxy did not run the Composio tool, because this is a dry run and the tool may write."""


class Paginator:
    """Iterates over the source's pages, each as a list of items."""

    def __init__(self, source: ApiSource) -> None:
        self._source = source
        body_text = expand_variables(source.body, lambda value: json.dumps(value)[1:-1])
        self._body: Json = exact_json.loads(body_text) if body_text else None
        if not source.composio_tool:
            self._client = HttpClient(source.target, source.headers, f"{_JSON_TYPE}, */*;q=0.1")
        elif "SESSION_TOKEN" in os.environ:
            url = f"${{PROXY_URL}}/api/proxy/composio/tools/execute/{source.composio_tool}"
            self._client = HttpClient(url, ["Authorization: Bearer ${SESSION_TOKEN}"], _JSON_TYPE)
            self._body = self._body or {}
        else:
            raise Bot0Error("A Composio tool can be polled only by a deployed trigger.")

    def __iter__(self) -> Iterator[list[Json]]:
        is_numbered = self._source.page_param or self._source.offset_param
        return self._iterate_numbered_pages() if is_numbered else self._iterate_linked_pages()

    def _iterate_linked_pages(self) -> Iterator[list[Json]]:
        source, followed_links = self._source, list[Json]()
        response, document = self._fetch_page()
        while True:
            yield self._extract_items(document)
            link = jmespath.search(source.next, document) if source.next else response.next_url
            if not link or link in followed_links:
                return
            if isinstance(link, dict | list | bool):
                raise SourceError(f"next must give a URL or a cursor, not {_format_excerpt(link)}.")
            followed_links.append(link)
            if source.cursor_param:
                response, document = self._fetch_page(parameter=(source.cursor_param, link))
            elif source.next and not {"/", "?"} & {*str(link)}:
                raise SourceError("next gives a cursor, so name the parameter that takes it in cursor_param.")
            else:
                response, document = self._fetch_page(urljoin(response.url, link))

    def _iterate_numbered_pages(self) -> Iterator[list[Json]]:
        """If the URL has no page number, page 1 may be either the first page again or the second."""
        name = self._source.page_param or self._source.offset_param
        initial_value = (self._body or dict(parse_qsl(urlsplit(self._client.base_url).query))).get(name)
        _, document = self._fetch_page()
        yield self._extract_items(document)
        number, items = int(initial_value or 0), self._extract_unfiltered_items(document)
        while previous_items := items:
            number += len(previous_items) if self._source.offset_param else 1
            try:
                _, document = self._fetch_page(parameter=(name, number))
            except HttpError as error:
                # Some servers respond with one of these to a page past the last.
                if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
                    return
                raise
            items = self._extract_unfiltered_items(document)
            if digest(items) != digest(previous_items):
                yield self._extract_items(document, allow_missing=True)
            elif number > 1:
                return

    def _fetch_page(
        self, url: str | None = None, parameter: tuple[str, Json] | None = None
    ) -> tuple[HttpResponse, Json]:
        """`parameter` is a name and a value, which go in the body if there is one, or else in the query."""
        body = self._body
        if parameter and body is not None:
            body = _set_nested_value(body, parameter[0].split("."), parameter[1])
        elif parameter:
            parts = urlsplit(self._client.base_url)
            query = [
                pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] != parameter[0]
            ]
            url = parts._replace(query=urlencode([*query, parameter])).geturl()
        if body is None:
            response = self._client.fetch_url(url)
        else:
            text = exact_json.dumps(
                {"arguments": body} if self._source.composio_tool else body, ascii_only=True
            )
            response = self._client.fetch_url(url, {"Content-Type": _JSON_TYPE}, text)
        document: Json = _parse_body(response) if response.body else None
        if self._source.composio_tool and document.get(SIMULATED_KEY):
            raise SimulatedResponseError
        return response, document

    def _extract_items(self, document: Json, allow_missing: bool = False) -> list[Json]:
        path = self._source.items or "@"
        if (items := jmespath.search(path, document)) is not None:
            return items if isinstance(items, list) else [items]
        if isinstance(document, dict) and (errors := document.get("errors") or document.get("error")):
            raise SourceError(f"The source reports: {_format_excerpt(errors)}")
        # Some servers write an empty list as null.
        if allow_missing or document is None or jmespath.search(path, _replace_nulls(document)) == []:
            return []
        raise SourceError(f"The response has nothing at {path}: {_format_excerpt(document)}")

    def _extract_unfiltered_items(self, document: Json) -> list[Json]:
        """Ignore any filter in `items`, since a page on which it matches nothing need not be the last."""
        list_path = re.split(r"[\[|]", self._source.items)[0].strip() or "@"
        with suppress(JMESPathError):
            if isinstance(items := jmespath.search(list_path, document), list):
                return items
        return self._extract_items(document, allow_missing=True)


def _parse_float(text: str) -> float | Decimal:
    """JMESPath computes only with floats, so return a float unless that would lose digits."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


_DECODER = simplejson.JSONDecoder(parse_float=_parse_float, allow_nan=True)


def _parse_body(response: HttpResponse) -> Json:
    """Several consecutive values, as in JSON Lines, become a list."""
    declared_encoding = http_content_type_encoding(response.headers.get("content-type"))
    text = response.body.decode(declared_encoding or json.detect_encoding(response.body), "replace")
    text, values, position = text.removeprefix("\ufeff").strip(), [], 0
    try:
        while position < len(text):
            value, position = _DECODER.raw_decode(text, position)
            values.append(value)
    except ValueError, RecursionError:
        excerpt = truncate_end(collapse_whitespace(text[:1000]), 100)
        raise SourceError(f"The response is not JSON, or is truncated: {excerpt}") from None
    return values[0] if len(values) == 1 else values


def _set_nested_value(body: Json, keys: list[str], value: Json) -> Json:
    key, *nested_keys = keys
    return body | {key: _set_nested_value(body.get(key, {}), nested_keys, value) if nested_keys else value}


def _replace_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _replace_nulls(item) for key, item in value.items()}
    return [] if value is None else value


def _format_excerpt(value: Json) -> str:
    return truncate_end(exact_json.dumps(value), 200)
