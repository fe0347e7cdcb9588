import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.common import limits
from bot0_dagster.sources.webhook import content_encoding
from tests.support.compression import COMPRESSORS, compress_body


@pytest.mark.parametrize("codings", ["gzip", "deflate", "br", "zstd", "identity,zstd,gzip"])
def test_decompression_stops_at_the_limit(codings):
    bomb = compress_body(bytes(64 * limits.MB), codings)
    tracemalloc.start()
    with pytest.raises(content_encoding.TooLargeError):
        content_encoding.decompress_body(bomb, codings, limits.MB)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 16 * limits.MB


@given(st.binary(), st.lists(st.sampled_from(list(COMPRESSORS)), min_size=1, max_size=4).map(", ".join))
def test_any_stack_of_codings_round_trips(body, codings):
    assert content_encoding.decompress_body(compress_body(body, codings), codings, limits.MB) == body


@given(st.binary(), st.sampled_from(["gzip", "br", "zstd"]), st.data())
def test_a_truncated_stream_is_an_error(body, coding, data):
    compressed = compress_body(body, coding)
    with pytest.raises(content_encoding.UndecodableError):
        content_encoding.decompress_body(
            compressed[: data.draw(st.integers(0, len(compressed) - 1))], coding, 10**6
        )
