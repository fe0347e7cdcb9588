"""The tools with which an agent stores text for its trigger's later events."""

import asyncio
from typing import Annotated

from pydantic import Field

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tools.declaration import Effects, ToolContext, declare_tool, has_built_in_tools
from bot0_dagster.common import limits
from bot0_dagster.common.text import to_storable
from bot0_dagster.db import database, memory
from bot0_dagster.errors import ToolError
from bot0_dagster.models.taint import Taint

SectionName = Annotated[str, Field(min_length=1, max_length=100)]

_WRITES_MEMORY = Effects(has_side_effects=True, write_target="database")


@declare_tool(_WRITES_MEMORY, is_offered=has_built_in_tools)
def memory_save(context: ToolContext, section: SectionName, content: str) -> str:
    """Keep text for this trigger's later sessions, replacing the section."""
    return _write_section(context.attempt, to_storable(section), to_storable(content), append=False)


@declare_tool(_WRITES_MEMORY, is_offered=has_built_in_tools)
def memory_append(context: ToolContext, section: SectionName, content: str) -> str:
    """Add a line to a section of memory."""
    return _write_section(context.attempt, to_storable(section), to_storable(content), append=True)


@declare_tool(Effects(has_side_effects=False), is_offered=has_built_in_tools)
def memory_retrieve(context: ToolContext, section: SectionName) -> str:
    """Read a section of memory."""
    if not (content := memory.read_section(context.attempt.claim.trigger_id, to_storable(section))):
        return f"Nothing is saved under {section}."
    # An earlier attempt wrote the content, possibly under the influence of outside content.
    context.attempt.add_taint(Taint.from_source(context.tool_name, is_outside=True, is_local=True))
    return content


async def add_section_name_taint(attempt: AttemptState) -> None:
    """Add the taint of the section names in the instructions, which earlier attempts chose."""
    if has_built_in_tools(attempt) and attempt.claim.memory_sections:
        is_local = await asyncio.to_thread(memory.has_tainted_section_names, attempt.claim.trigger_id)
        taint = Taint.from_source("its memory", is_outside=True, is_local=is_local)
        await asyncio.to_thread(attempt.add_taint, taint)


def _write_section(attempt: AttemptState, section: str, content: str, append: bool) -> str:
    trigger_id, has_local_data = attempt.claim.trigger_id, bool(attempt.taint.local_source)
    with database.transaction():
        memory.write_section(trigger_id, section, content, append=append, has_local_data=has_local_data)
        if len(memory.read_section(trigger_id, section) or "") > limits.TOOL_RESULT_CHARS:
            raise ToolError(
                f"A section holds {limits.TOOL_RESULT_CHARS:,} characters. Shorten it, or use another."
            )
        if memory.count_chars(trigger_id) > limits.MEMORY_CHARS:
            raise ToolError(f"Memory is full at {limits.MEMORY_CHARS:,} characters. Shorten a section first.")
    return "Saved."
