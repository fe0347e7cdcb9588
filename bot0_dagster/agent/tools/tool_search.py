"""`search_tools`, for a toolkit that is too large to send with every request."""

import heapq
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tools.declaration import ApprovalRule, Effects, Tool, ToolContext, declare_tool
from bot0_dagster.common.text import collapse_whitespace, truncate_end

# A toolkit of up to this many tools is offered whole.
_MAX_LISTED_TOOLS = 20
_MAX_RESULTS = 10
_DESCRIPTION_CHARS = 200


@declare_tool(
    Effects(has_side_effects=False),
    is_offered=lambda attempt: bool(attempt.searchable_tools),
    approval_rule=ApprovalRule.NEVER,
)
def search_tools(context: ToolContext, queries: list[str]) -> str:
    """Find more tools, by words in their names and descriptions. You can then call them."""
    index = context.attempt.searchable_tools
    lines = (
        f"{name}: {collapse_whitespace(truncate_end(index[name], _DESCRIPTION_CHARS))}"
        for name in _search_index(index, queries)
    )
    return "\n".join(lines) or "No tool has those words."


def build_index(tools: Sequence[Tool]) -> dict[str, str]:
    """Return the description of each tool by name, or nothing if `tools` is short enough to offer whole."""
    return {tool.name: tool.description or "" for tool in tools} if len(tools) > _MAX_LISTED_TOOLS else {}


def list_undiscovered_names(attempt: AttemptState) -> set[str]:
    """Return the searchable tools that the model has neither called nor found with a search.

    Each search is repeated from its arguments, so the result is the same after a checkpoint is restored.
    """
    names = set(index := attempt.searchable_tools)
    for call in (call for reply in attempt.replies for call in reply.tool_calls) if index else ():
        names.discard(call.tool_name)
        if call.tool_name == search_tools.name:
            # The arguments may be invalid.
            with suppress(KeyError, TypeError):
                names.difference_update(_search_index(index, call.args_as_dict()["queries"]))
    return names


def _search_index(index: Mapping[str, str], queries: list[str]) -> list[str]:
    query_words = _split_words(" ".join(queries))
    scores = {
        name: 2 * len(query_words & _split_words(name)) + len(query_words & _split_words(description))
        for name, description in index.items()
    }
    return heapq.nlargest(_MAX_RESULTS, filter(scores.__getitem__, scores), scores.__getitem__)


@lru_cache(maxsize=4096)
def _split_words(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.lower()))
