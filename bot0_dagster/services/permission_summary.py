"""Describes what a trigger may do and spend, for a person to confirm."""

import os
from collections.abc import Iterator
from decimal import Decimal
from typing import get_args

from bot0_dagster.agent import budget, tool_patterns
from bot0_dagster.agent.tools import registry as tool_registry
from bot0_dagster.common import durations
from bot0_dagster.config import get_settings
from bot0_dagster.db import spend, users
from bot0_dagster.models.hosts import HTTP_METHODS, SAFE_METHODS
from bot0_dagster.models.policies import PermissionMode
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.response import CommandResponse
from bot0_dagster.models.spend import Unit
from bot0_dagster.models.trigger import Definition

_UNSAFE_METHODS = [method for method in HTTP_METHODS if method not in SAFE_METHODS]
_MODE_DESCRIPTIONS: dict[PermissionMode, str] = {
    "auto": "auto: it is confined to its paths and hosts",
    "ask": "ask: every tool call waits for you",
    "dangerously_auto": "dangerously_auto: it is not confined, and never asks",
}


def summarize_permissions(
    definition: Definition, scratch_directory: str = "a scratch directory of its own"
) -> dict[str, str]:
    """Return the non-empty facts by label. They cover an external trigger's response, which a test runs."""
    summary = {}
    if command := definition.get_response(CommandResponse).response_command:
        daily_limit = budget.format_amount(definition.limits.budget_commands, "commands")
        summary = {"command": command, "budget": f"{daily_limit} a day"}
    elif definition.agent.response_prompt:
        summary = _summarize_agent(definition, scratch_directory)
    queueing = definition.queueing
    if queueing.rate_count:
        summary["rate limit"] = f"{queueing.rate_count} in {durations.format_duration(queueing.rate_seconds)}"
    return {label: text for label, text in (summary | {"digest": queueing.digest}).items() if text}


def list_permission_warnings(definition: Definition) -> list[str]:
    permissions, settings = definition.permissions, get_settings()
    warnings = [
        f"The secret for {binding.prefix} is not set in .env."
        for binding in permissions.bindings
        if not settings.get_variable(binding.variable)
    ]
    warnings += [
        f"{path} does not exist. If it is a directory, end it with / to have it created."
        for path in permissions.paths
        if not os.path.exists(path)  # noqa: PTH110 (Path may raise)
    ]
    # The names of external tools are known only once an attempt has connected, which then checks them.
    if not (_has_remote_tools(definition) or permissions.custom_tools):
        warnings += tool_registry.describe_unmatched_patterns(definition)
    return warnings


def get_spend_today(principal: Principal, trigger_name: str) -> dict[Unit, Decimal]:
    rows = spend.list_trigger_spend(
        users.get_current_user_id(principal), trigger_name, budget.get_budget_day()
    )
    return dict.fromkeys(get_args(Unit), Decimal(0)) | {row.unit: row.amount for row in rows}


def format_spend(amounts: dict[Unit, Decimal]) -> str:
    return (
        ", ".join(budget.format_amount(amount, unit) for unit, amount in amounts.items() if amount)
        or "nothing"
    )


def _summarize_agent(definition: Definition, scratch_directory: str) -> dict[str, str]:
    permissions = definition.permissions
    own_limit, overall_limit = (
        budget.format_amount(limit, "usd") for limit in budget.get_daily_limits(definition, "usd")
    )
    token_limit = budget.format_amount(definition.limits.budget_tokens, "tokens")
    servers = [f"{name}={address}" for name, address in permissions.mcp_servers.items()]
    return {
        "budget": f"{own_limit} a day ({overall_limit} for all triggers), "
        f"or {token_limit} if the model has no price",
        "mode": _MODE_DESCRIPTIONS[permissions.permission_mode],
        "paths": (", ".join(permissions.paths) or scratch_directory) if permissions.tools else "",
        "read-only": ", ".join(permissions.read_only_paths),
        "tools": "" if permissions.tools else "none of the built-in ones",
        "hosts": ", ".join(permissions.allow_hosts),
        "http secrets": "; ".join(permissions.http_secrets),
        "mcp": "; ".join([*servers, *permissions.mcp_configs]),
        "toolkit": permissions.toolkit or "",
        "skills": _describe_unconfined(permissions.skills),
        "custom tools": _describe_unconfined(permissions.custom_tools),
        "agents": ", ".join(permissions.agents),
        "pre-approved": ", ".join(permissions.auto_approve),
        "unasked": "; ".join(_list_unapproved_writes(definition)),
        "must ask": ", ".join(permissions.confirm_tools)
        + (", unless pre-approved" if _is_confirm_overridable(definition) else ""),
    }


def _describe_unconfined(names: list[str]) -> str:
    return f"{', '.join(names)} (their code runs unconfined)" if names else ""


def _is_confirm_overridable(definition: Definition) -> bool:
    permissions = definition.permissions
    return bool(permissions.confirm_tools and permissions.auto_approve and not permissions.strict_confirm)


def _has_remote_tools(definition: Definition) -> bool:
    permissions = definition.permissions
    return bool(permissions.mcp_servers or permissions.mcp_configs or permissions.toolkit)


def _list_unapproved_writes(definition: Definition) -> Iterator[str]:
    """Yield each kind of write that the agent can make without an approval."""
    permissions = definition.permissions

    def filter_unconfirmed(*tool_names: str) -> list[str]:
        return [name for name in tool_names if not tool_patterns.must_confirm(definition, name)]

    if permissions.permission_mode == "ask":
        return
    if permissions.permission_mode == "dangerously_auto":
        yield "every write of every tool, anywhere"
        return
    if permissions.tools:
        yield from _list_unapproved_requests(definition)
        if names := tool_registry.list_unasked_tools(definition, "files"):
            yield f"{', '.join(names)} in its paths, which `bot0 undo` reverses"
        if names := tool_registry.list_unasked_tools(definition, "database"):
            yield ", ".join(names)
    yield from (f"the plugin tool {name}" for name in tool_registry.list_unasked_plugin_tools(definition))
    if _has_remote_tools(definition):
        patterns = (item for item in permissions.auto_approve if item not in tool_registry.list_tool_names())
        yield from (f"the MCP or Composio tools that match {item}" for item in filter_unconfirmed(*patterns))
    yield from (f"the custom tools in {name}.py" for name in permissions.custom_tools)
    for tool_name, subject in (("skill_use", "shell snippets"), ("skill_run_script", "scripts")):
        if filter_unconfirmed(tool_name):
            yield from (f"the {subject} of the skill {name}" for name in permissions.skills)
    if filter_unconfirmed("run_agent"):
        yield from (f"whatever the agent {name} may do" for name in permissions.agents)


def _list_unapproved_requests(definition: Definition) -> Iterator[str]:
    methods = [
        method
        for method in _UNSAFE_METHODS
        if not tool_patterns.must_confirm(definition, "http_request", method=method)
    ]
    for binding in definition.permissions.bindings:
        if authenticated := [method for method in methods if method in binding.methods]:
            yield f"{', '.join(authenticated)} to {binding.prefix} with {binding.variable}"
    hosts = list(dict.fromkeys(rule.pattern for rule in definition.permissions.host_rules))
    if tool_patterns.is_preapproved(definition, "http_request"):
        hosts.append("any public host")
    elif definition.source.event_origin != "found":
        hosts.append("any public host until it has both outside content and local data")
    if methods and hosts:
        yield f"{', '.join(methods)} with no secret to {', '.join(hosts)}"
