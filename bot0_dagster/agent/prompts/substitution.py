"""Expands the placeholders of an agent file or a skill in one pass, so inserted text is never expanded."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot0_dagster.common import limits
from bot0_dagster.common.text import truncate_end
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.models.agent_file import (
    DATE_COMMAND_PATTERN,
    SNIPPET_PATTERN,
    VARIABLE_PATTERN,
    get_referenced_variables,
)
from bot0_dagster.models.taint import Taint
from bot0_dagster.system import subprocesses

_SNIPPET_TIMEOUT_SECONDS = 10
_INDEXED_ARGUMENT = r"\$ARGUMENTS\[(?P<index>\d{1,6})\]"
_PLACEHOLDER = re.compile(
    rf"{SNIPPET_PATTERN.pattern}|{VARIABLE_PATTERN.pattern}|{_INDEXED_ARGUMENT}"
    r"|\$ARGUMENTS\b|\$(?P<digit>\d)(?!\w|[.,]\d)"
)


def expand_placeholders(
    text: str, arguments: Sequence[str], cwd: Path, variables: Mapping[str, str] = {}
) -> str:
    digits = {int(match["digit"]) for match in _PLACEHOLDER.finditer(text) if match["digit"]}

    def expand_match(match: re.Match[str]) -> str:
        if match["command"]:
            return _run_snippet(match["command"], arguments, cwd, variables)
        if name := match["variable"]:
            return variables.get(name) or get_settings().get_variable(name) or match[0]
        if not (number := match["index"] or match["digit"]):
            return "\n".join(arguments)
        if int(number) < len(arguments):
            return arguments[int(number)]
        # A $5 with no argument for it, in a text with no $4, is a price.
        return "" if match["index"] or digits >= {*range(int(number))} else match[0]

    return _PLACEHOLDER.sub(expand_match, text)


def get_taint(text: str, source: str) -> Taint:
    """Return the taint of expanding `text`. Any snippet but `date` may print a file or a page."""
    has_output = not all(map(DATE_COMMAND_PATTERN.fullmatch, SNIPPET_PATTERN.findall(text)))
    has_secret = bool(select_secret_values(get_referenced_variables(text)))
    return Taint.from_source(source, is_outside=has_output, is_local=has_output or has_secret)


def _run_snippet(command: str, arguments: Sequence[str], cwd: Path, variables: Mapping[str, str]) -> str:
    """The arguments reach the shell as its own $0, $1 and so on, and never as part of the command."""
    result = subprocesses.run_process(
        ["/bin/sh", "-c", re.sub(_INDEXED_ARGUMENT, r"${\g<index>}", command), *(arguments or [""])],
        cwd=cwd,
        env=get_settings().build_public_environment()
        | get_settings().get_referenced_variables(command)
        | {**variables, "ARGUMENTS": "\n".join(arguments)},
        timeout=_SNIPPET_TIMEOUT_SECONDS,
    )
    if result.exit_code != 0:
        cause = (
            subprocesses.format_log_tail(result.stderr, [])
            or f"{result.termination} {result.exit_code or ''}"
        )
        return f"[The command failed: {truncate_end(cause.strip(), 500)}]"
    return truncate_end(result.stdout.decode(errors="replace").strip(), limits.PROMPT_PAYLOAD_CHARS)
