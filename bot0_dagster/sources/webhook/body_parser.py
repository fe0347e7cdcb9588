"""Parses an uncompressed request body into a payload, by its `Content-Type`."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from email.message import EmailMessage, Message
from email.parser import BytesFeedParser
from functools import lru_cache
from urllib.parse import parse_qsl

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json

_URLENCODED = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"
_MAX_PARTS = 1000
_CHUNK_BYTES = 64 * limits.KB


@dataclass(frozen=True)
class ParsedBody:
    value: Json
    # Why `value` is only the body's text or base64, if the body should have been parsed.
    error: str | None = None
    # Whether `value` is text in a format that has fields, such as XML.
    is_opaque_text: bool = False


def parse_body(body: bytes, content_type: str) -> ParsedBody:
    """Return JSON as its value, a form as an object, text as a string, and anything else as base64."""
    media_type, charset = _parse_content_type(content_type)
    error = None
    if media_type == _MULTIPART:
        with suppress(ValueError):
            return ParsedBody(_parse_multipart(body, content_type))
        error = "it is not a valid multipart form"
    try:
        text = body.decode(charset)
    except ValueError, LookupError:
        return ParsedBody(_encode_base64(body), error or f"it is not text in the charset {charset[:40]!r}")
    # curl declares whatever it sends as a form, so JSON is also recognized by its first character.
    looks_like_json = text.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    if media_type.endswith("json") or looks_like_json:
        with suppress(ValueError):
            return ParsedBody(_parse_json(text))
    if media_type.endswith("json") and text:
        error = "it is not valid JSON"
    if media_type == _URLENCODED and "=" in text and not looks_like_json:
        try:
            # A field may lack a value, but a sentence that contains "=" is not a form.
            is_strict = " " in text
            fields = parse_qsl(text, True, is_strict, encoding=charset, errors="strict")
            return ParsedBody(_build_form(fields))
        except ValueError:
            error = "it is not a valid form"
    is_plain = content_type and media_type == "text/plain" and not looks_like_json
    return ParsedBody(text, error, is_opaque_text=bool(text) and not is_plain)


@lru_cache(maxsize=64)
def _parse_content_type(header: str) -> tuple[str, str]:
    message = Message()
    message["content-type"] = header
    return message.get_content_type(), message.get_content_charset() or "utf-8"


def _encode_base64(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def _parse_json(text: str) -> Json:
    text = text.removeprefix("\ufeff")
    value, end = exact_json.loads_at(text, 0, compact=True)
    if text[end:].strip():
        raise ValueError("text follows the JSON value")
    return value


def _build_form(fields: Iterable[tuple[str, Json]]) -> Json:
    values_by_name: dict[str, list[Json]] = {}
    for name, value in fields:
        values_by_name.setdefault(name, []).append(value)
    form = {name: values[0] if len(values) == 1 else values for name, values in values_by_name.items()}
    # GitHub and Slack send their JSON in this field.
    if form.keys() == {"payload"}:
        with suppress(ValueError):
            payload = _parse_json(form["payload"]) if isinstance(form["payload"], str) else form["payload"]
            return payload if isinstance(payload, dict) else form
    return form


def _parse_multipart(body: bytes, content_type: str) -> Json:
    # Imported here, since it would add 7 ms to the start of a command.
    from email.policy import HTTP

    part_count = 0

    def create_part(**options: Json) -> EmailMessage:
        nonlocal part_count
        if (part_count := part_count + 1) > _MAX_PARTS:
            raise ValueError(f"the form has more than {_MAX_PARTS} parts")
        return EmailMessage(**options)

    parser = BytesFeedParser(create_part, policy=HTTP)
    parser.feed(f"Content-Type: {content_type}\r\n\r\n".encode("latin-1"))
    for offset in range(0, len(body), _CHUNK_BYTES):
        parser.feed(body[offset : offset + _CHUNK_BYTES])
    message = parser.close()
    if message.defects or not message.is_multipart():
        raise ValueError("the form is malformed")
    parts: list[Json] = list(message.get_payload())
    fields = [_parse_part(part) for part in parts if part.get_filename() is None]
    files = _build_form(_parse_part(part) for part in parts if part.get_filename() is not None)
    # Files do not count against unwrapping `payload`, so an attachment leaves the other fields in place.
    form = _build_form(fields)
    return form | files if form.keys().isdisjoint(files) else _build_form(map(_parse_part, parts))


def _parse_part(part: Json) -> tuple[str, Json]:
    name = part["content-disposition"] and part["content-disposition"].params.get("name")
    if name is None or part.is_multipart():
        raise ValueError("a part has no name, or is nested")
    data, charset = part.get_payload(decode=True), part.get_content_charset() or "utf-8"
    try:
        text = data.decode(charset)
    except ValueError, LookupError:
        text = None
    if (filename := part.get_filename()) is not None:
        content = _encode_base64(data) if text is None else {"text": text}
        return name, {"filename": filename, "content_type": part.get_content_type(), **content}
    if text is None:
        raise ValueError(f"the field {name!r} is not text")
    return name, _parse_json(text) if part.get_content_type().endswith("json") else text
