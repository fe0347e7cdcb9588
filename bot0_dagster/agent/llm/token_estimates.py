"""Estimates the tokens of a request before it is sent. Most providers publish no tokenizer."""

import math
import string
from collections.abc import Iterator, Sequence

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_core import to_json

# Providers scale an image down, and the largest then takes just under this.
IMAGE_TOKENS = 5000
_FRAMING_TOKENS_PER_PART = 8

# Each byte maps to a class: lowercase, uppercase, digit, space, other ASCII, or part of a wider character.
_CLASS_OF = dict.fromkeys(string.ascii_lowercase, "a") | dict.fromkeys(string.ascii_uppercase, "A")
_CLASS_OF |= dict.fromkeys(string.digits, "0") | {" ": " "}
_CLASS_TABLE = "".join(_CLASS_OF.get(chr(byte), "." if byte < 128 else "~") for byte in range(256)).encode()
# Tokens for each occurrence. A change of class starts a token, which makes ids and base64 dense.
_WEIGHTS = {b"a": 0.22, b"A": 0.35, b"0": 0.9, b" ": 0.3, b".": 0.65, b"~": 0.5}
_WEIGHTS |= dict.fromkeys((b"aA", b"a0", b"0a", b"A0", b"0A"), 1.0)


def estimate_text_tokens(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASS_TABLE)
    return math.ceil(sum(classes.count(pattern) * weight for pattern, weight in _WEIGHTS.items()))


def estimate_tool_tokens(tools: Sequence[ToolDefinition]) -> int:
    schemas = [(tool.name, tool.description, tool.parameters_json_schema) for tool in tools]
    return estimate_text_tokens(to_json(schemas).decode())


def estimate_message_tokens(messages: Sequence[ModelMessage]) -> int:
    """A reply counts at least its output tokens, since its hidden reasoning is sent back too."""
    total = 0
    for message in messages:
        tokens = _FRAMING_TOKENS_PER_PART * len(message.parts) + sum(
            IMAGE_TOKENS if isinstance(item, BinaryContent) else estimate_text_tokens(item)
            for part in message.parts
            for item in iter_contents(part)
        )
        total += max(tokens, message.usage.output_tokens) if isinstance(message, ModelResponse) else tokens
    return total


def iter_contents(part: ModelRequestPart | ModelResponsePart) -> Iterator[str | BinaryContent]:
    content = [part.tool_name, part.args] if isinstance(part, ToolCallPart) else getattr(part, "content", "")
    for item in content if isinstance(content, list) else [content]:
        yield item if isinstance(item, BinaryContent) else str(item or "")
