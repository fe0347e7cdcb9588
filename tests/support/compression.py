"""Applies the codings of a `Content-Encoding` header."""

import gzip
import zlib
from compression import zstd
from functools import partial

import brotli

COMPRESSORS = {
    "gzip": gzip.compress,
    "x-gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
    "identity": bytes,
}


def compress_body(body, codings):
    for coding in codings.split(","):
        body = COMPRESSORS[coding.strip().lower()](body)
    return body
