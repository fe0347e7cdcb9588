import base64

import pytest

from bot0_dagster.agent.llm.token_estimates import estimate_text_tokens


@pytest.mark.parametrize(
    ("text", "min_tokens"),
    [
        ("这是一个句子。" * 100, 700),
        (base64.b64encode(bytes(range(256)) * 12).decode(), 2500),
        ("1" * 900, 800),
    ],
    ids=["chinese", "base64", "digits"],
)
def test_dense_text_gets_a_high_estimate(text, min_tokens):
    assert estimate_text_tokens(text) >= min_tokens
