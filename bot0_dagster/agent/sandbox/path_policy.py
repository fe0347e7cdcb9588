"""Decides which paths an agent may read and write."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from uuid import UUID

import bot0_dagster
from bot0_dagster.agent.sandbox import program_files
from bot0_dagster.config import get_settings
from bot0_dagster.errors import ToolError
from bot0_dagster.models import agent_file
from bot0_dagster.models.execution import ExecutionConfig

_MAX_ENTRIES = 100_000


def get_scratch_directory(trigger_name: str, trigger_id: UUID) -> Path:
    return get_settings().home / "scratch" / f"{trigger_name}-{trigger_id.hex[:8]}"


def _is_within(path: Path, directory: Path) -> bool:
    # The default macOS file system is case-insensitive, so a denied path must match in any case.
    return Path(str(path).casefold()).is_relative_to(str(directory).casefold())


@dataclass(frozen=True)
class PathPolicy:
    """Allows only `roots` in the mode `auto`. Denies secrets, bot0's home and agent files in every mode."""

    config: ExecutionConfig
    scratch_directory: Path

    @property
    def is_confined(self) -> bool:
        return self.config.permissions.permission_mode == "auto"

    @cached_property
    def roots(self) -> list[Path]:
        writable_roots = [Path(path).resolve() for path in self.config.permissions.paths]
        return [*writable_roots, *self._read_only_roots, *filter(None, [self._default_directory])]

    @property
    def base_directory(self) -> Path:
        """The directory in which a bare file name is resolved."""
        if self._default_directory:
            return self._default_directory
        return next((root for root in self.roots if root.is_dir()), self.roots[0].parent)

    def expand_path(self, path_text: str) -> Path:
        """Resolve a relative path from `cwd` if the result is under a root, else from `base_directory`."""
        if file := self.config.file:
            aliases = file.aliases | {"workspace": self.config.cwd}
            path_text = re.sub(r"^\{(\w+)\}", lambda match: aliases.get(match[1], match[0]), path_text)
        path = Path(path_text).expanduser()
        relative_to_cwd = Path(self.config.cwd, path)
        # Agentmd resolves from `cwd` every path that has a directory part.
        return (
            relative_to_cwd
            if self._is_under_root(relative_to_cwd.resolve())
            or (self.config.is_agentmd and len(path.parts) > 1)
            else self.base_directory / path
        )

    def check_path(self, path_text: str, *, is_write: bool = False) -> Path:
        """Return the path with its parent's symbolic links resolved. Raise ToolError if access is denied."""
        expanded = self.expand_path(path_text)
        entry = expanded.resolve() if expanded.name == ".." else expanded.parent.resolve() / expanded.name
        for path in (entry, entry.resolve()):
            if self.is_hidden(path):
                raise ToolError(
                    f"{path_text} is refused: agents never reach settings, bot0's home or definitions."
                )
            if self.is_confined and not self._is_under_root(path):
                raise ToolError(
                    f"{path_text} is outside the allowed paths: {', '.join(map(str, self.roots))}."
                )
            if is_write and self._is_read_only(path):
                raise ToolError(f"{path_text} is read-only.")
            if self.is_confined and is_write and self._is_code(path):
                raise ToolError(f"{path_text} is read-only: what is written there would later run as code.")
        return entry

    def is_hidden(self, path: Path) -> bool:
        if any(part.casefold().startswith(".env") for part in path.parts) or _is_within(path, Path("/proc")):
            return True
        if self.config.is_agentmd and path.suffix.casefold() == ".db":
            return True
        if _is_within(path, get_settings().home) and not path.is_relative_to(self.scratch_directory):
            return True
        if any(_is_within(path, target) for target in self._linked_definitions):
            return True
        for workspace in self._workspaces:
            agents, env_file = (workspace / "agents").resolve(), workspace / ".env"
            if _is_within(path, agents / "_config") or (
                _is_within(path, agents) and path.suffix.casefold() == ".md"
            ):
                return True
            if path.exists() and env_file.exists() and path.samefile(env_file):
                return True
        return False

    @cached_property
    def program_directories(self) -> list[Path]:
        """The directories inside the writable paths from which a program may load code."""
        return [path for path in self._programs.directories if self._find_writable_root(path)]

    def is_loadable(self, path: Path) -> bool:
        """Return whether a program may load `path`. A root below the program's directory is exempt."""
        root = self._find_writable_root(path)
        return any(
            _is_within(path, directory)
            and directory.is_relative_to(root)
            and program_files.is_source_file(path, directory)
            for directory in self.program_directories
            if root
        )

    def list_protected_paths(self) -> tuple[list[Path], list[Path]]:
        """Return the hidden and the read-only paths of a sandbox. Some of them may not exist yet."""
        entries = list(self._find_protected_entries())
        workspace_entries = [
            workspace / name for workspace in self._workspaces for name in (".env", "agents")
        ]
        hidden = [get_settings().home, *workspace_entries, *self._linked_definitions]
        hidden += [path for path in entries if path.name not in program_files.CODE_DIRECTORY_NAMES]
        hidden += [path.resolve() for path in hidden]
        return hidden, [
            *self._installation_directories,
            *self._programs.scripts,
            *self._read_only_roots,
            *(path for path in entries if path.name in program_files.CODE_DIRECTORY_NAMES),
        ]

    def _find_protected_entries(self) -> Iterator[Path]:
        entry_count = 0
        for root in self.roots:
            for directory, subdirectories, files in os.walk(root):
                protected_names = [
                    name
                    for name in subdirectories + files
                    if name in program_files.CODE_DIRECTORY_NAMES or name.casefold().startswith(".env")
                ]
                yield from (Path(directory, name) for name in protected_names)
                subdirectories[:] = [
                    name
                    for name in subdirectories
                    if name not in protected_names
                    and Path(directory, name) not in self._installation_directories
                ]
                if (entry_count := entry_count + len(subdirectories) + len(files)) > _MAX_ENTRIES:
                    raise ToolError(
                        f"The allowed paths hold over {_MAX_ENTRIES:,} files, too many to confine."
                    )

    def _find_writable_root(self, path: Path) -> Path | None:
        """Return the innermost of the trigger's paths that contains `path`, unless that is read-only."""
        output = (
            [Path(self.config.cwd, agent_file.OUTPUT_DIRECTORY).resolve()] if self.config.is_agentmd else []
        )
        root = max(
            filter(path.is_relative_to, [*self.roots, *output]),
            key=lambda root: len(root.parts),
            default=None,
        )
        return None if self._is_read_only(path) else root

    def _is_under_root(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self.roots)

    def _is_read_only(self, path: Path) -> bool:
        """The innermost of the trigger's paths decides."""
        writable = [
            directory
            for name in self.config.permissions.paths
            if path.is_relative_to(directory := Path(name).resolve())
        ]
        return any(
            _is_within(path, directory) and not any(directory in inner.parents for inner in writable)
            for directory in self._read_only_roots
        )

    def _is_code(self, path: Path) -> bool:
        is_in_code_directory = not program_files.CODE_DIRECTORY_NAMES.isdisjoint(
            map(str.casefold, path.parts)
        )
        return is_in_code_directory or any(
            _is_within(path, directory)
            for directory in (*self._installation_directories, *self._programs.scripts)
        )

    @cached_property
    def _read_only_roots(self) -> list[Path]:
        return [Path(path).resolve() for path in self.config.permissions.read_only_paths]

    @cached_property
    def _default_directory(self) -> Path | None:
        """For Agentmd, the workspace if allowed, else `output`. For a trigger without paths, its scratch."""
        if not self.config.is_agentmd:
            return None if self.config.permissions.paths else self.scratch_directory
        workspace = Path(self.config.cwd).resolve()
        is_allowed = any(
            workspace.is_relative_to(Path(path).resolve()) for path in self.config.permissions.paths
        )
        return workspace if is_allowed else (workspace / agent_file.OUTPUT_DIRECTORY).resolve()

    @cached_property
    def _workspaces(self) -> set[Path]:
        return {get_settings().workspace.resolve(), Path(self.config.cwd).resolve()}

    @cached_property
    def _installation_directories(self) -> list[Path]:
        return [Path(sys.prefix).resolve(), Path(bot0_dagster.__file__).resolve().parent]

    @cached_property
    def _programs(self) -> program_files.Programs:
        return program_files.find_programs(self._workspaces)

    @cached_property
    def _linked_definitions(self) -> list[Path]:
        return program_files.list_linked_definitions(self._workspaces)
