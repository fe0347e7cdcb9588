"""Decides which tool calls wait for a person."""

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tool_patterns import is_preapproved, must_confirm
from bot0_dagster.agent.tools.declaration import ApprovalRule, Arguments, Tool, ToolContext


def get_approval_reason(attempt: AttemptState, tool: Tool, arguments: Arguments) -> str | None:
    """Return why the call needs approval, or None. Raise ToolError if no approval could allow it."""
    config, mode = attempt.config, attempt.permissions.permission_mode
    if tool.approval_rule is ApprovalRule.ALWAYS:
        return tool.get_risk(attempt, arguments)
    if tool.approval_rule is ApprovalRule.NEVER:
        return None
    method = arguments[tool.method_parameter] if tool.method_parameter else None
    if must_confirm(config, *tool.names, method=method):
        return "its file lists it under confirm" if config.file else "the trigger lists it under --confirm"
    if tool.approval_rule is ApprovalRule.IF_CONFIRMED or mode == "dangerously_auto":
        return None
    if mode == "ask":
        return "the trigger asks about every call"
    # Evaluated even for a pre-approved tool, since it may refuse the call.
    risk = tool.get_risk(attempt, arguments)
    return None if is_preapproved(config, *tool.names) else risk


def is_call_granted(context: ToolContext) -> bool:
    """Return whether the owner has approved the running call, individually or in advance."""
    attempt = context.attempt
    is_unconfined = attempt.permissions.permission_mode == "dangerously_auto"
    return context.is_approved or is_unconfined or is_preapproved(attempt.config, context.tool_name)
