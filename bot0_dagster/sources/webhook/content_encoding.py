"""Decompresses a request body by its `Content-Encoding`, with a limit on every intermediate size."""

import zlib
from collections.abc import Callable
from compression import zstd
from functools import partial

_MAX_CODINGS = 4
# gzip and zstd streams may be concatenated. Each one costs a copy of the remaining input.
_MAX_STREAMS = 100


class TooLargeError(Exception):
    """The decompressed body is over the limit."""


class UndecodableError(Exception):
    """The coding is unknown, or the data is corrupt or truncated."""


def decompress_body(body: bytes, content_encoding: str, max_bytes: int) -> bytes:
    """Undo the codings in the header value `content_encoding`, last first."""
    codings = [
        coding for coding in content_encoding.lower().replace(",", " ").split() if coding != "identity"
    ]
    if len(codings) > _MAX_CODINGS:
        raise UndecodableError(f"Content-Encoding has more than {_MAX_CODINGS} codings")
    for coding in reversed(codings):
        if coding not in _DECODERS:
            raise UndecodableError(f"Content-Encoding {coding[:40]!r} is not supported")
        try:
            body = _DECODERS[coding](body, max_bytes)
        except zlib.error, zstd.ZstdError, EOFError:
            raise UndecodableError(f"its {coding} data is corrupt or truncated") from None
    return body


def _decode_streams(
    create_decoder: Callable[[], zlib._Decompress | zstd.ZstdDecompressor], data: bytes, max_bytes: int
) -> bytes:
    parts = []
    for _ in range(_MAX_STREAMS):
        decoder = create_decoder()
        parts.append(decoder.decompress(data, max_bytes + 1))
        if (max_bytes := max_bytes - len(parts[-1])) < 0:
            raise TooLargeError
        if not decoder.eof:
            raise EOFError
        if not (data := decoder.unused_data):
            return b"".join(parts)
    raise UndecodableError(f"it has more than {_MAX_STREAMS} concatenated streams")


def _decode_deflate(data: bytes, max_bytes: int) -> bytes:
    """Some senders omit the zlib header that the standard requires."""
    try:
        return _decode_streams(zlib.decompressobj, data, max_bytes)
    except zlib.error:
        return _decode_streams(partial(zlib.decompressobj, -zlib.MAX_WBITS), data, max_bytes)


def _decode_brotli(data: bytes, max_bytes: int) -> bytes:
    import brotli

    decoder = brotli.Decompressor()
    try:
        output: bytes = decoder.process(data, output_buffer_limit=max_bytes + 1)
    except brotli.error:
        raise UndecodableError("its br data is corrupt") from None
    if len(output) > max_bytes:
        raise TooLargeError
    if not decoder.is_finished():
        raise EOFError
    return output


_decode_gzip = partial(_decode_streams, partial(zlib.decompressobj, 16 + zlib.MAX_WBITS))
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _decode_gzip,
    "x-gzip": _decode_gzip,
    "deflate": _decode_deflate,
    "br": _decode_brotli,
    "zstd": partial(_decode_streams, zstd.ZstdDecompressor),
}
