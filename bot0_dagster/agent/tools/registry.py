"""The list of built-in tools, and the tools that installed packages add through an entry point."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from bot0_dagster.agent import tool_patterns
from bot0_dagster.agent.tools.declaration import ApprovalRule, Tool, WriteTarget
from bot0_dagster.errors import ResponseError
from bot0_dagster.models.execution import ExecutionConfig
from bot0_dagster.models.hosts import HTTP_METHODS

ENTRY_POINT_GROUP = "bot0.tools"

_MAX_SUGGESTED_NAMES = 30


@cache
def list_built_in_tools() -> tuple[Tool, ...]:
    """Return the tools in the order in which the model sees them. Most commands need not import them."""
    from bot0_dagster.agent.tools import (
        event_payload,
        file_reading,
        file_writing,
        http,
        memory,
        owner_messages,
        shell,
        skills,
        subagents,
        tool_search,
    )

    return (
        file_reading.file_read,
        file_writing.file_write,
        file_writing.file_append,
        file_writing.file_edit,
        file_reading.file_glob,
        file_writing.file_move,
        file_writing.file_delete,
        http.http_request,
        shell.bash,
        memory.memory_save,
        memory.memory_append,
        memory.memory_retrieve,
        owner_messages.ask_user,
        owner_messages.notify,
        owner_messages.improvement_note,
        event_payload.event_read,
        tool_search.search_tools,
        skills.skill_use,
        skills.skill_read_file,
        skills.skill_run_script,
        subagents.run_agent,
    )


def list_built_in_names() -> list[str]:
    return [tool.name for tool in list_built_in_tools()]


def list_tool_names() -> list[str]:
    """Return the names of the built-in tools and of the installed plugins, without importing a plugin."""
    return [*list_built_in_names(), *_find_plugins()]


def list_enabled_plugins(config: ExecutionConfig) -> list[str]:
    """Return the plugin tools whose exact name is under `confirm` or `auto_approve`.

    A wildcard enables none, so installing a package changes nothing for an existing trigger.
    """
    patterns = dict.fromkeys(tool_patterns.list_patterns(config))
    return [name for name in patterns if name in _find_plugins()]


def load_plugin(name: str) -> Tool:
    """Import the plugin tool `name`. It cannot exempt itself from approval, or take another tool's name."""
    entry_point = _find_plugins()[name]
    subject = f"Cannot load the plugin tool {name} from {entry_point.value}"
    try:
        tool = entry_point.load()
    except Exception as error:
        raise ResponseError(f"{subject}: {type(error).__name__}: {error}") from error
    if not isinstance(tool, Tool) or tool.name != name:
        raise ResponseError(f"{subject}: expected a function named {name}, decorated with declare_tool.")
    return replace(tool, approval_rule=ApprovalRule.BY_MODE, aliases=())


def list_unasked_tools(config: ExecutionConfig, target: WriteTarget) -> list[str]:
    """Return the built-in tools that can write to `target` without approval in the mode `auto`."""
    return [
        tool.name
        for tool in list_built_in_tools()
        if tool.effects.write_target == target
        and not tool_patterns.must_confirm(config, tool.name)
        and (not tool.effects.deletes_files or tool_patterns.is_preapproved(config, tool.name))
    ]


def list_unasked_plugin_tools(config: ExecutionConfig) -> list[str]:
    return [name for name in list_enabled_plugins(config) if not tool_patterns.must_confirm(config, name)]


def describe_unmatched_patterns(config: ExecutionConfig, external_names: Iterable[str] = ()) -> list[str]:
    """Return a warning for each pattern that matches no built-in tool, enabled plugin or external name."""
    if not (patterns := tool_patterns.list_patterns(config)):
        return []
    other_names = list(dict.fromkeys([*list_enabled_plugins(config), *external_names]))
    names = [*list_built_in_names(), *other_names]
    for tool in list_built_in_tools():
        for method in HTTP_METHODS if tool.method_parameter else ():
            names += tool_patterns.list_method_names(tool.name, method)
    hint = f" Its other tools are: {', '.join(other_names[:_MAX_SUGGESTED_NAMES])}." if other_names else ""
    return [
        f"The pattern {pattern!r} of confirm or auto_approve matches no tool.{hint}"
        for pattern in patterns
        if not tool_patterns.matches_any([pattern], names)
    ]


@cache
def _find_plugins() -> dict[str, EntryPoint]:
    """Return the entry points by tool name, except those with a built-in name or one that models reject."""
    return {
        entry_point.name: entry_point
        for entry_point in entry_points(group=ENTRY_POINT_GROUP)
        if tool_patterns.sanitize_tool_name(entry_point.name, list_built_in_names()) == entry_point.name
    }
