import re

from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.agent.tool_patterns import sanitize_tool_name

VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@given(st.text(min_size=1))
def test_any_name_is_mapped_to_a_valid_and_unused_one(name):
    assert VALID_NAME.fullmatch(sanitized := sanitize_tool_name(name))
    assert sanitize_tool_name(name, {sanitized}) != sanitized or len(sanitized) == 64
