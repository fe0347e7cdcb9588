"""The state that the model loop, the tool executor and the tools share during one attempt."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bot0_dagster.agent.sandbox.path_policy import PathPolicy, get_scratch_directory
from bot0_dagster.agent.secret_masks import SecretMasks
from bot0_dagster.common import exact_json, limits
from bot0_dagster.db import tool_calls
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, Claim
from bot0_dagster.models.execution import ExecutionConfig
from bot0_dagster.models.policies import Permissions
from bot0_dagster.models.providers import ModelChoice
from bot0_dagster.models.taint import Taint
from bot0_dagster.models.tool_call import ToolCallRecord

if TYPE_CHECKING:
    # The CLI imports this module with the tool declarations, and pydantic-ai takes seconds to import.
    from pydantic_ai import ModelMessage, ModelResponse

# Runs an attempt for another agent's claim. Returns None if that was cancelled.
SubagentRunner = Callable[[Claim, AttemptResult], Awaitable[AttemptOutcome | None]]


@dataclass(kw_only=True)
class AttemptState:
    claim: Claim
    model_choice: ModelChoice
    result: AttemptResult
    timeout: asyncio.Timeout
    run_subagent: SubagentRunner
    messages: list[ModelMessage] = field(default_factory=list)
    # The tool calls of earlier attempts, with the decisions on them, by step and call id.
    recorded_calls: dict[tuple[int, str], ToolCallRecord] = field(default_factory=dict)
    # The description, by name, of each tool that is offered only once `search_tools` has found it.
    searchable_tools: Mapping[str, str] = field(default_factory=dict)
    # Values that are redacted from every tool result.
    secrets: list[str] = field(default_factory=list)
    taint: Taint = field(init=False)

    def __post_init__(self) -> None:
        self.taint = self.claim.taint

    @property
    def config(self) -> ExecutionConfig:
        return self.claim.config

    @property
    def permissions(self) -> Permissions:
        return self.claim.config.permissions

    @property
    def replies(self) -> list[ModelResponse]:
        return [message for message in self.messages if message.kind == "response"]

    @property
    def step(self) -> int:
        return len(self.replies)

    @property
    def instructions(self) -> str:
        requests = (message for message in self.messages if message.kind == "request")
        return next(request.instructions for request in requests if request.instructions)

    @cached_property
    def payload_json(self) -> str:
        return exact_json.dumps(self.claim.payload)

    @property
    def is_payload_truncated(self) -> bool:
        return len(self.payload_json) > limits.PROMPT_PAYLOAD_CHARS

    @cached_property
    def masks(self) -> SecretMasks:
        return SecretMasks(self.claim)

    @cached_property
    def path_policy(self) -> PathPolicy:
        return PathPolicy(self.config, get_scratch_directory(self.claim.trigger_name, self.claim.trigger_id))

    def add_taint(self, taint: Taint) -> None:
        """Store `taint` with the event, for later attempts too. Call this before the model reads it."""
        if (combined := self.taint | taint) != self.taint:
            tool_calls.save_taint(self.claim.id, combined)
            self.taint = combined

    @contextmanager
    def pause_timeout(self) -> Iterator[None]:
        """Exclude the block from the attempt's time limit."""
        get_time = asyncio.get_running_loop().time
        remaining_seconds = (self.timeout.when() or 0) - get_time()
        if self.timeout.expired():
            raise TimeoutError
        self.timeout.reschedule(None)
        yield
        self.timeout.reschedule(get_time() + remaining_seconds)
