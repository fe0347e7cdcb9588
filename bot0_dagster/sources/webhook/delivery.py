"""An HTTP request to a hook, and the response to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from bot0_dagster.common import limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.webhook import content_encoding
from bot0_dagster.sources.webhook.body_parser import ParsedBody, parse_body

CONTENT_ENCODING = "content-encoding"


@dataclass(frozen=True)
class HookResponse:
    body: dict[str, Json]
    status: int = 200


class DeliveryRefusedError(Bot0Error):
    """A delivery creates no event, and its sender gets the HTTP `status` and the message."""

    code = "delivery_refused"

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def to_response(self) -> HookResponse:
        return HookResponse({"error": str(self)}, self.status)


@dataclass(frozen=True)
class Delivery:
    # The path after `/hooks/`.
    hook_name: str
    # By lowercase name.
    headers: Mapping[str, str]
    body: bytes
    # Why the `Content-Encoding` could not be decoded.
    encoding_error: str | None = None

    @cached_property
    def decompressed(self) -> Delivery:
        """This delivery without its `Content-Encoding`. If that is not decodable, the body is unchanged."""
        headers = dict(self.headers)
        codings = headers.pop(CONTENT_ENCODING, "")
        try:
            body = content_encoding.decompress_body(self.body, codings, limits.BODY_BYTES)
        except content_encoding.UndecodableError as error:
            return Delivery(self.hook_name, headers, self.body, str(error))
        except content_encoding.TooLargeError:
            message = f"The decompressed body is over the limit of {limits.BODY_BYTES // limits.MB} MB."
            raise DeliveryRefusedError(413, message) from None
        return Delivery(self.hook_name, headers, body)

    @cached_property
    def parsed_body(self) -> ParsedBody:
        if CONTENT_ENCODING in self.headers:
            return self.decompressed.parsed_body
        parsed = parse_body(self.body, self.get_header("content-type"))
        # If the body parses, the header was wrong, as with `Content-Encoding: utf-8`.
        if self.encoding_error and (parsed.error or isinstance(parsed.value, str)):
            return replace(parsed, error=self.encoding_error)
        return parsed

    def get_header(self, name: str) -> str:
        """Return the value of the header with the lowercase `name`, or an empty string."""
        return self.headers.get(name, "")

    def get_field(self, *path: str) -> Json:
        """Return the value at `path` in the parsed body, or None."""
        value = self.parsed_body.value
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value
