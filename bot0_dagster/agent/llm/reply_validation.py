"""Rejects the model replies that arrive with status 200 but are no finished answer."""

import re
from collections.abc import Container

from pydantic_ai import ModelResponse

from bot0_dagster.common.text import truncate_end
from bot0_dagster.errors import ResponseError, RetryableError
from bot0_dagster.models.providers import ModelChoice

# The finish reasons of OpenAI-compatible servers and of Gemini that pydantic-ai does not map to "error".
_ABORTED = ("error", "abort", "insufficient_system_resource", "OTHER", "IMAGE_OTHER")

# An answer may quote tool call markup as code.
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# This markup is a call whichever tool it names.
_CALL_MARKUP = re.compile(
    r"<tool_call>\s*(?:[{<]|\w+\s*<arg_key>)|<function=[\w.-]+>|<\|python_tag\|>|\[TOOL_CALLS\]"
)
_LEADING_JSON_BLOCK = re.compile(r"\A```(?:json)?\s*([\[{].*?)```", re.DOTALL)
# The positions in which a name is called rather than mentioned. Each alternative captures the name.
_CALLED_NAME = re.compile(
    r"""
      "(?:name|tool|function)":\s*"([\w.-]+)",\s*"(?:arguments|parameters|args|input)":  # in a JSON call
    | "([\w.-]+)"\s*\}\s*</(?:tool|function)                                # last in a JSON call
    | <(?:\w+:)?(?:invoke|tool|function)\w*(?:\s+name=["']|>\s*)([\w.-]+)(?:["']|\s*[<{(])  # in a call's tag
    | [|\uff5c]>\s*([\w.-]+)(?::\d+)?\s*(?:<[|\uff5c]|[{(]|\Z)            # after a special token
    | \bto=(functions\.[\w.-]+)                                             # as a message's recipient
    | \A\[?([\w.-]+)\((?:\w+=.*)?\)\]?\Z                                    # as a reply that is one call
    """,
    re.VERBOSE | re.DOTALL,
)


def validate_reply(choice: ModelChoice, reply: ModelResponse) -> None:
    details = reply.provider_details or {}
    if reply.finish_reason == "content_filter":
        refusal = truncate_end(str(details.get("refusal", "")), 500)
        raise ResponseError(f"{choice}: it refused, or a content filter stopped it. {refusal}".strip())
    if (
        reply.state != "complete"
        or reply.finish_reason == "error"
        or details.get("finish_reason") in _ABORTED
    ):
        raise RetryableError(
            f"{choice}: its reply was cut off ({details.get('finish_reason', reply.state)})."
        )
    if reply.finish_reason == "length" and (reply.tool_calls or not has_text(reply)):
        raise ResponseError(f"{choice}: it ran out of output tokens before its reply was of any use.")
    if len({call.tool_call_id for call in reply.tool_calls}) < len(reply.tool_calls):
        raise RetryableError(f"{choice}: it gave two tool calls the same id.")


def has_text(reply: ModelResponse) -> bool:
    return bool((reply.text or "").strip())


def has_unparsed_tool_call(reply: ModelResponse, tool_names: Container[str]) -> bool:
    """Return whether `reply`, which has no tool calls, had one that the server dropped or left as text."""
    text = (reply.text or "").strip()
    # A JSON code block at the start is the model's own call, not a quotation.
    text = _CODE.sub("", _LEADING_JSON_BLOCK.sub(r"\1", text))
    names = (match[match.lastindex or 0].removeprefix("functions.") for match in _CALLED_NAME.finditer(text))
    return (
        reply.finish_reason == "tool_call"
        or bool(_CALL_MARKUP.search(text))
        or any(name in tool_names for name in names)
    )
