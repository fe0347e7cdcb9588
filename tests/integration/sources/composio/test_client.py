import pytest

from bot0_dagster.errors import ComposioError
from bot0_dagster.sources.composio import client
from tests.support.composio import KEY


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (
            (400, {"error": {"message": f"{KEY} is bad", "suggested_fix": "Mend it."}}, {}),
            r"\[secret\] is bad Mend it",
        ),
        ((429, {"message": "Slow down."}, {"Retry-After": "60"}), "429: Slow down. Try again in 60 s"),
        ((502, "<html>", {}), "502: Bad Gateway"),
        ((200, {"successful": False, "error": "No such user"}, {}), "A_TOOL failed: No such user"),
    ],
)
def test_each_error_format_is_reported_and_a_tool_is_not_retried(composio, response, cause):
    composio.replies = [response]
    with pytest.raises(ComposioError, match=cause):
        client.execute_tool("A_TOOL", {}, "default")
    assert len(composio.requests) == 1


def test_a_tool_is_retried_after_a_short_rate_limit(composio):
    composio.replies = [(429, {"message": "Slow down."}, {"Retry-After": "1"})]
    assert client.execute_tool("A_TOOL", {}, "default")["data"] == {"sent": True}
    assert composio.requests[1].at - composio.requests[0].at >= 1


def test_a_lookup_is_attempted_three_times(composio):
    composio.replies = [(503, {"message": "down"}, {})] * 4
    with pytest.raises(ComposioError, match="503: down"):
        client.list_accounts("default")
    assert len(composio.requests) == 3
