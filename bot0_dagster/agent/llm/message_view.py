"""The part of a conversation that a model is sent. The checkpoint and the transcript keep all of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ToolReturnPart,
    UserPromptPart,
)

from bot0_dagster.agent.llm.token_estimates import estimate_message_tokens, iter_contents
from bot0_dagster.agent.prompts import initial_messages
from bot0_dagster.common.text import truncate_end

_IMAGE_NOTE = "[An image was here. It is left out, because this model does not accept images.]"
_COMPACTION_NOTE = "\n[The rest is left out to fit the context window. The call did run.]"
_COMPACTED_RESULT_CHARS = 200
_MIN_LATEST_RESULT_CHARS = 1000


@dataclass(frozen=True)
class MessageView:
    includes_images: bool = True
    includes_history: bool = True
    # The tool results in this many leading messages are compacted.
    compacted_count: int = 0
    max_result_chars: int | None = None

    def apply_to(self, messages: Sequence[ModelMessage]) -> list[ModelMessage]:
        if self == MessageView():
            return list(messages)
        return [
            replace(message, parts=[self._apply_to_part(part, index) for part in message.parts])
            if isinstance(message, ModelRequest)
            else message
            for index, message in enumerate(messages)
            if self.includes_history or not initial_messages.is_history(message)
        ]

    def build_compacted_view(self, messages: Sequence[ModelMessage]) -> MessageView | None:
        """Return a view that sends less, or None if nothing more can be left out.

        It drops the older half of the old tool results first, then the history, and then the ends of
        the latest results. The instructions and the event are always sent whole.
        """
        current_tokens, last_index = estimate_message_tokens(self.apply_to(messages)), len(messages) - 1
        candidates = [
            replace(self, compacted_count=(self.compacted_count + last_index + 1) // 2),
            replace(self, compacted_count=last_index),
            replace(self, includes_history=False),
        ]
        results = [part for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        longest_chars = self.max_result_chars or max((len(_get_text(part)) for part in results), default=0)
        if longest_chars // 2 >= _MIN_LATEST_RESULT_CHARS:
            candidates.append(replace(self, max_result_chars=longest_chars // 2))
        return next(
            (
                view
                for view in candidates
                if estimate_message_tokens(view.apply_to(messages)) < current_tokens
            ),
            None,
        )

    def _apply_to_part(self, part: ModelRequestPart, message_index: int) -> ModelRequestPart:
        if isinstance(part, ToolReturnPart) and (text := self._get_replacement_text(part, message_index)):
            return replace(cast(ToolReturnPart, part), content=text)
        if isinstance(part, UserPromptPart) and not self.includes_images and _has_images(part):
            texts = (item if isinstance(item, str) else _IMAGE_NOTE for item in iter_contents(part))
            return replace(part, content="\n".join(texts))
        return part

    def _get_replacement_text(self, part: ToolReturnPart, message_index: int) -> str | None:
        """Return the text to send in place of a tool's result, or None to send it unchanged."""
        text, has_images = _get_text(part), _has_images(part)
        # A short result is smaller than its compacted form.
        if message_index < self.compacted_count and (has_images or len(text) > 2 * _COMPACTED_RESULT_CHARS):
            return truncate_end(text, _COMPACTED_RESULT_CHARS) + _COMPACTION_NOTE
        if self.max_result_chars and len(text) > self.max_result_chars:
            return truncate_end(text, self.max_result_chars) + _COMPACTION_NOTE
        return f"{text}\n{_IMAGE_NOTE}".strip() if has_images and not self.includes_images else None


def has_images(messages: Sequence[ModelMessage]) -> bool:
    requests = (message for message in messages if isinstance(message, ModelRequest))
    return any(_has_images(part) for request in requests for part in request.parts)


def _has_images(part: ModelRequestPart) -> bool:
    return any(isinstance(item, BinaryContent) for item in iter_contents(part))


def _get_text(part: ToolReturnPart) -> str:
    return "\n".join(item for item in iter_contents(part) if isinstance(item, str))
