"""The stored form of a path."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.models.stored_paths import decode_path, encode_path

SEGMENTS = st.lists(st.sampled_from(["a", "ab", "é b", "{workspace}", "%"]), max_size=4)
PATHS = SEGMENTS.map(lambda segments: "/" + "/".join(segments))


@given(PATHS, PATHS)
def test_a_path_survives_a_round_trip(path, workspace):
    assert decode_path(encode_path(path, workspace), workspace) == path


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/old", "/new"),
        ("/old/in/a.pdf", "/new/in/a.pdf"),
        ("/old/out/", "/new/out/"),
        ("/older/a.pdf", "/older/a.pdf"),
        ("./a.png", "./a.png"),
        ("https://example.com/old/a", "https://example.com/old/a"),
    ],
)
def test_only_a_path_inside_the_workspace_follows_it(path, expected):
    assert decode_path(encode_path(path, "/old"), "/new") == expected
