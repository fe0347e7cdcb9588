"""`replace_directory`, which rewrites the paths in stored text."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.models.stored_paths import replace_directory


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            "cd /old && cat /old/a /older/a /x/old/a /old.bak",
            "cd /new && cat /new/a /older/a /x/old/a /old.bak",
        ),
        ({"args": json.dumps({"paths": "a\n/old/é"})}, {"args": '{"paths": "a\\n/new/é"}'}),
        ('{"untouched":1.50}', '{"untouched":1.50}'),
        ({"part_kind": "thinking", "content": "/old/a"}, {"part_kind": "thinking", "content": "/old/a"}),
    ],
)
def test_only_paths_in_the_old_directory_are_replaced(value, expected):
    assert replace_directory(value, "/old", "/new") == expected


@given(
    st.text(" a'\"$`\\;*", min_size=1),
    st.sampled_from(["/old/a", "'/old/a'", '"/old/a"', """"it's" >&2; printf %s /old/a"""]),
)
def test_command_quotes_any_name_of_the_new_directory(name, word):
    moved = replace_directory({"response_command": f"printf %s {word}", "path": "/old/a"}, "/old", f"/{name}")
    assert (
        subprocess.run(moved["response_command"], shell=True, capture_output=True, text=True).stdout
        == f"/{name}/a"
    )
    assert moved["path"] == f"/{name}/a"
