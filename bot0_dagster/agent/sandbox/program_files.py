"""Finds the files that bot0 runs unconfined. An agent that could write one would escape its confinement."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

from bot0_dagster.agent_files import discovery
from bot0_dagster.common import limits
from bot0_dagster.common.text import expand_user_path, read_user_file
from bot0_dagster.db import triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models import agent_file

# Any file under a directory with one of these names may be executed.
CODE_DIRECTORY_NAMES = frozenset({".git", ".venv", "node_modules"})

_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php")
_LOADABLE_SUFFIXES = (
    *_SCRIPT_SUFFIXES,
    *(".pyc", ".pth", ".so", ".dylib", ".node", ".jsx", ".tsx", ".mts", ".cts", ".pm", ".lua"),
    *(".go", ".rs", ".c", ".h", ".java", ".jar", ".awk", ".mk", ".gradle", ".toml"),
)
_BUILD_FILES = frozenset(
    {"makefile", "gnumakefile", "justfile", "rakefile", "gemfile", "dockerfile", "package.json", "deno.json"}
    | {"tox.ini", "pytest.ini", "setup.cfg", "requirements.txt", "compose.yaml", "docker-compose.yml"}
)
_INTERPRETER = re.compile(r"(.*/)?(\.|source|(ba|da|z)?sh|python[\d.]*|node|ruby|perl|php)")
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|<>()`'"]+)""")


def list_linked_definitions(workspaces: Iterable[Path]) -> list[Path]:
    """Return the targets of the symbolic links among the agent files and in their `_config` directory."""
    entries = (
        entry for workspace in workspaces for entry in (workspace / agent_file.AGENTS_DIRECTORY).rglob("*")
    )
    definitions = (entry for entry in entries if entry.suffix.casefold() == ".md" or "_config" in entry.parts)
    return [Path(os.path.realpath(entry)) for entry in definitions if entry.is_symlink()]


@dataclass(frozen=True)
class Programs:
    # Some may not exist yet.
    scripts: list[Path]
    # The programs' working directories and the scripts' directories. Any source file there may be loaded.
    directories: set[Path]


def find_programs(workspaces: Iterable[Path]) -> Programs:
    detection_scripts: list[Path] = []
    commands = [(Path(cwd), command) for cwd, command in triggers.list_command_lines()]
    for workspace in workspaces:
        for path in [
            *discovery.list_agent_files(workspace),
            *(workspace / agent_file.CONFIG_DIRECTORY).glob("skills/*/SKILL.md"),
        ]:
            with suppress(Bot0Error):
                text = read_user_file(path, limits.MB)
                commands += [(workspace, command) for command in agent_file.SNIPPET_PATTERN.findall(text)]
                detection_scripts += [
                    expand_user_path(workspace, name) for name in discovery.list_script_references(path, text)
                ]
        commands += [(workspace, command) for command in _list_mcp_commands(workspace)]
    command_scripts = [
        Path(os.path.realpath(path))
        for cwd, command in commands
        for path in _find_scripts_in_command(command, cwd)
    ]
    working_directories = {
        cwd.resolve() for cwd, command in commands if not agent_file.DATE_COMMAND_PATTERN.fullmatch(command)
    }
    # A detection script runs from a copy, so it imports nothing from its own directory.
    scripts = [*command_scripts, *(Path(os.path.realpath(path)) for path in detection_scripts)]
    return Programs(scripts, working_directories | {script.parent for script in command_scripts})


def is_source_file(path: Path, directory: Path) -> bool:
    """Whether a program in `directory` may load `path` as code, or as settings that can name code."""
    is_hidden = any(part.startswith(".") for part in path.parts[len(directory.parts) :])
    is_executable = path.is_file() and path.suffix == "" and os.access(path, os.X_OK)
    name = path.name.casefold()
    return is_hidden or is_executable or name.endswith(_LOADABLE_SUFFIXES) or name in _BUILD_FILES


def _list_mcp_commands(workspace: Path) -> Iterator[str]:
    with suppress(Bot0Error):
        for server in discovery.read_mcp_servers(workspace).values():
            with suppress(AttributeError, TypeError):
                yield shlex.join(map(str, [server.get("command", ""), *(server.get("args") or [])]))


def _find_scripts_in_command(command: str, cwd: Path) -> Iterator[Path]:
    """A quoted word is searched recursively, since it may be the argument of `sh -c`."""
    words = ["".join(parts) for parts in _WORD.findall(command)]
    directories = [
        cwd,
        *(expand_user_path(cwd, word) for previous_word, word in pairwise(words) if previous_word == "cd"),
    ]
    for (previous_word, word), directory in product(pairwise(["", *words]), directories):
        path = expand_user_path(directory, word)
        is_program = path.is_file() and (os.access(path, os.X_OK) or _INTERPRETER.fullmatch(previous_word))
        if word and (path.suffix in _SCRIPT_SUFFIXES or is_program):
            yield path
        if " " in word and word != command:
            yield from _find_scripts_in_command(word, directory)
