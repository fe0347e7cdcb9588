"""The messages that start a conversation: the history of earlier events, and the request for this one."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    UserContent,
    UserPromptPart,
)

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.prompts import agentmd_prompt, event_prompt, substitution
from bot0_dagster.agent.tools import skills, subagents
from bot0_dagster.common.text import truncate_end
from bot0_dagster.db import attempts
from bot0_dagster.models.event import Claim
from bot0_dagster.models.taint import Taint

# Saved checkpoints contain this value.
_HISTORY_METADATA = {"earlier run": True}
_HISTORY_MESSAGE_CHARS = 4000


async def build_initial_messages(attempt: AttemptState) -> list[ModelMessage]:
    config, permissions = attempt.config, attempt.permissions
    # A plain prompt needs no I/O, and is built in less time than a switch of threads takes.
    needs_io = config.file or config.agent.history_message_count or permissions.skills or permissions.agents
    return await asyncio.to_thread(_build_messages, attempt) if needs_io else _build_messages(attempt)


def is_history(message: ModelMessage) -> bool:
    return message.metadata == _HISTORY_METADATA


def _build_messages(attempt: AttemptState) -> list[ModelMessage]:
    claim, template = attempt.claim, attempt.config.agent.response_prompt
    instructions = "\n".join([event_prompt.build_instructions(attempt), *_describe_resources(attempt)])
    if claim.origin == "chat":
        history = _build_history(claim.payload["earlier"])
        instructions, prompt = f"{template}\n{instructions}", claim.payload["message"]
    elif attempt.config.is_agentmd:
        attempt.add_taint(substitution.get_taint(template, "its prompt"))
        history = _load_history(attempt)
        instructions, prompt = agentmd_prompt.build_prompts(attempt, instructions)
    else:
        history, prompt = _load_history(attempt), event_prompt.build_event_prompt(attempt, template)
    return [
        *history,
        ModelRequest([UserPromptPart(_attach_images(claim, prompt))], instructions=instructions),
    ]


def _describe_resources(attempt: AttemptState) -> Iterator[str]:
    """Yield a line of instructions for each path alias, skill and subagent."""
    if attempt.config.is_agentmd:
        yield f"A bare file name is in {attempt.path_policy.base_directory}."
    if file := attempt.config.file:
        for name, path in file.aliases.items():
            yield f"{{{name}}} in a path is {path}. {file.alias_notes.get(name, '')}"
    for skill in skills.load_skills(attempt):
        if skill.is_listed:
            yield f"Skill {skill.name}: {skill.summary}"
    for name in attempt.permissions.agents:
        if agent := subagents.find_agent(attempt, name):
            yield f"You can run the agent {agent.name}. {agent.description}"


def _load_history(attempt: AttemptState) -> list[ModelMessage]:
    """Return the messages of the trigger's latest completed attempts, and add their taint to `attempt`."""
    if not (message_count := attempt.config.agent.history_message_count):
        return []
    exchanges = attempts.list_exchanges(attempt.claim.trigger_id, message_count // 2)
    has_local_data = any(exchange.has_local_data for exchange in exchanges)
    attempt.add_taint(
        Taint.from_source("an earlier run", is_outside=bool(exchanges), is_local=has_local_data)
    )
    return _build_history((exchange.turn, exchange.output) for exchange in exchanges)


def _build_history(exchanges: Iterable[Sequence[str | None]]) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    for exchange in exchanges:
        prompt, output = (truncate_end(text or "(nothing)", _HISTORY_MESSAGE_CHARS) for text in exchange)
        messages += [
            ModelRequest([UserPromptPart(prompt)], metadata=_HISTORY_METADATA),
            ModelResponse([TextPart(output)], metadata=_HISTORY_METADATA),
        ]
    return messages


def _attach_images(claim: Claim, prompt: str) -> str | list[UserContent]:
    parts: list[UserContent] = []
    for name, url in (claim.images or {}).items():
        parts += [
            f"The event's image {name}, which is outside content too:",
            BinaryContent.from_data_uri(url),
        ]
    return [prompt, *parts] if parts else prompt
