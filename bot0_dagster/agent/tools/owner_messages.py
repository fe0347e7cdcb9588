"""The tools that send the trigger's owner a notification, a question or an improvement note."""

from typing import Literal

from bot0_dagster.agent.tool_interrupts import QUESTION_REASON
from bot0_dagster.agent.tools.declaration import (
    ApprovalRule,
    Effects,
    ToolContext,
    declare_tool,
    has_built_in_tools,
)
from bot0_dagster.common.text import collapse_whitespace, to_storable, truncate_end
from bot0_dagster.db import daemons, outbox, triggers
from bot0_dagster.models.improvement_note import Phase, create_note

_TITLE_CHARS = 200
_NOTE_FIELD_CHARS = 2000


@declare_tool(
    Effects(has_side_effects=True, write_target="database"),
    is_offered=has_built_in_tools,
    approval_rule=ApprovalRule.IF_CONFIRMED,
)
def notify(context: ToolContext, message: str, title: str = "") -> str:
    """Send the owner a notification."""
    claim, masks = context.attempt.claim, context.attempt.masks
    # Masked first, since a truncated secret would not be recognized.
    subject = truncate_end(collapse_whitespace(masks.mask_value(title)), _TITLE_CHARS) or claim.type
    outbox.add_notification(
        claim.trigger_id, "result", f"{claim.label}: {subject}", masks.mask_value(message)
    )
    return "Queued for the owner."


@declare_tool(
    Effects(has_side_effects=False),
    is_offered=has_built_in_tools,
    approval_rule=ApprovalRule.ALWAYS,
    get_risk=lambda _attempt, _arguments: QUESTION_REASON,
)
def ask_user(
    context: ToolContext,
    question: str,
    kind: Literal["input", "confirm", "choice"] = "input",
    options: list[str] | None = None,
) -> str:
    """Ask the owner, and wait for the answer, which may take days."""
    # The question is an approval request, so this function runs only after the owner has answered.
    record = context.attempt.recorded_calls[context.attempt.step, context.call_id]
    return f"The owner answered: {record.answer or 'yes'}"


@declare_tool(Effects(has_side_effects=True), is_offered=has_built_in_tools)
def improvement_note(
    context: ToolContext, error: str, diagnosis: str, suggested_fix: str, phase: Phase = "detection"
) -> str:
    """Tell the owner how this trigger could be better, such as when it fired on something irrelevant."""
    claim, masks = context.attempt.claim, context.attempt.masks
    error, diagnosis, suggested_fix = (
        to_storable(truncate_end(masks.mask_value(text), _NOTE_FIELD_CHARS))
        for text in (error, diagnosis, suggested_fix)
    )
    daemon_id = daemons.get_local_daemon().id
    note = create_note("agent", phase, error, diagnosis, suggested_fix, daemon_id, claim.session_id)
    triggers.add_note(claim.trigger_id, note)
    return "Noted."
