"""Tool names, and the patterns of `confirm` and `auto_approve` that match them."""

import hashlib
import re
from collections.abc import Container, Sequence
from fnmatch import fnmatchcase

from bot0_dagster.models.execution import ExecutionConfig

_MAX_NAME_CHARS = 64


def sanitize_tool_name(name: str, reserved_names: Container[str] = ()) -> str:
    """Return a name that every provider accepts: up to 64 letters, digits, `_` and `-`, no digit first."""
    sanitized = re.sub(r"^(?=[\d-])|[^A-Za-z0-9_-]", "_", name)
    if len(sanitized) <= _MAX_NAME_CHARS and sanitized not in reserved_names:
        return sanitized
    return f"{sanitized[: _MAX_NAME_CHARS - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def is_preapproved(config: ExecutionConfig, *tool_names: str) -> bool:
    return matches_any(config.permissions.auto_approve, tool_names)


def must_confirm(config: ExecutionConfig, tool_name: str, *aliases: str, method: str | None = None) -> bool:
    """Return whether `confirm` matches the call. `auto_approve` overrides it, unless `strict_confirm`."""
    permissions, names = config.permissions, [tool_name, *aliases]
    method_names = list_method_names(tool_name, method) if method else []
    is_listed = matches_any(permissions.confirm_tools, [*names, *method_names])
    return is_listed and (permissions.strict_confirm or not is_preapproved(config, *names))


def list_patterns(config: ExecutionConfig) -> list[str]:
    return [*config.permissions.auto_approve, *config.permissions.confirm_tools]


def list_method_names(tool_name: str, method: str) -> list[str]:
    """Return the spellings with which `confirm` can select one HTTP method of a tool."""
    spellings = method.upper(), method.lower()
    return [*spellings, *(f"{tool_name}:{spelling}" for spelling in spellings)]


def matches_any(patterns: Sequence[str], names: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)
