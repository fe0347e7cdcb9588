"""Turns a stored script into a command. It compiles TypeScript, or installs Python dependencies, once."""

import hashlib
import os
import re
import shlex
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from uv import find_uv_bin

from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.system import subprocesses

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.script.options import ScriptSource

BUILD_TIMEOUT_SECONDS = 300
_ESBUILD = "esbuild@0.28.2"

_INTERPRETERS = {
    ".py": [sys.executable],
    ".sh": ["sh"],
    ".bash": ["bash"],
    ".js": ["node"],
    ".mjs": ["node"],
    ".cjs": ["node"],
}
# Top-level await needs an ES module. This banner defines the CommonJS names that tsx also provides.
_COMMONJS_BANNER = (
    "import { createRequire as __createRequire } from 'node:module';"
    "globalThis.require = __createRequire(import.meta.url);"
    "globalThis.__filename = import.meta.filename; globalThis.__dirname = import.meta.dirname;"
)


class ScriptBuildError(Bot0Error):
    """The compiler or package installer failed, and printed `stderr`."""

    code = "script_build_failed"

    def __init__(self, script_name: str, stderr: str) -> None:
        super().__init__(f"Cannot build {script_name}: {stderr or f'it took over {BUILD_TIMEOUT_SECONDS} s'}")
        self.stderr = stderr


@dataclass(frozen=True)
class ScriptBuild:
    """The cached build of a script that runs in `cwd`."""

    source: ScriptSource
    cwd: Path

    @cached_property
    def directory(self) -> Path:
        inputs = [self.source.detection_script, self.source.script_name, str(self.cwd), sys.executable]
        digest = hashlib.sha256(os.fsencode("\0".join(inputs))).hexdigest()
        return get_settings().home / "scripts" / digest[:24]

    @property
    def is_complete(self) -> bool:
        return (self.directory / "built").exists()

    def prepare_command(self) -> list[str]:
        """Build the script unless that is cached, and return the command that runs it."""
        # A fixed name: a script called json.py would shadow the module that it imports.
        script_path = self.directory / f"detect{Path(self.source.script_name).suffix.lower()}"
        run_command, build_command = self._select_commands(script_path)
        if not self.is_complete:
            with FileLock(get_settings().ensure_directory("scripts", self.directory.name) / "lock"):
                if not self.is_complete:
                    self._write_files(script_path)
                    if build_command:
                        self._run_build(build_command)
                    (self.directory / "built").touch()
        return run_command

    def _select_commands(self, script_path: Path) -> tuple[list[str], list[str] | None]:
        """Return the command that runs the script, and the one that builds it, if any."""
        first_line = self.source.detection_script.lstrip().partition("\n")[0]
        shebang = first_line[2:] if first_line.startswith("#!") else ""
        if script_path.suffix in (".ts", ".mts", ".cts"):
            if not re.search(r"\b(deno|bun)\b", shebang):
                return _build_typescript_commands(script_path)
        elif re.search(r"\b(tsx|ts-node)\b", shebang):
            return _build_typescript_commands(script_path)
        if self.source.has_inline_dependencies:
            build_command = [find_uv_bin(), "sync", "--quiet", "--active", "--script", str(script_path)]
            return [str(self.directory / "venv" / "bin" / "python"), str(script_path)], build_command
        try:
            interpreter = shlex.split(shebang) or _INTERPRETERS[script_path.suffix]
        except KeyError, ValueError:
            raise Bot0Error(
                f"Cannot determine the interpreter of {self.source.script_name}. "
                "Start it with a #! line, or name it .py, .sh, .js or .ts."
            ) from None
        return [*interpreter, str(script_path)], None

    def _write_files(self, script_path: Path) -> None:
        script_path.write_text(self.source.detection_script.lstrip(), encoding="utf-8")
        # Node.js then resolves packages from `cwd`, and inherits no module type from a parent directory.
        (self.directory / "package.json").write_text("{}")
        node_modules = self.directory / "node_modules"
        node_modules.unlink(missing_ok=True)
        node_modules.symlink_to(self.cwd / "node_modules")

    def _run_build(self, command: list[str]) -> None:
        """The build tools get the user's environment, which configures any private registry."""
        env = {
            "UV_PYTHON_PREFERENCE": "system",
            **get_settings().build_public_environment(),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
            "VIRTUAL_ENV": str(self.directory / "venv"),
        }
        name = self.source.script_name
        try:
            result = subprocesses.run_process(
                command, cwd=self.directory, env=env, timeout=BUILD_TIMEOUT_SECONDS
            )
        except FileNotFoundError:
            raise Bot0Error(f"Cannot build {name}: it needs Node.js, with npx on PATH.") from None
        if result.exit_code != 0:
            raise ScriptBuildError(name, subprocesses.format_log_tail(result.stderr, []))


def _build_typescript_commands(script_path: Path) -> tuple[list[str], list[str]]:
    compiled_path = script_path.with_name("compiled.mjs")
    options = ["--format=esm", "--target=node26", "--sourcemap=inline", f"--banner:js={_COMMONJS_BANNER}"]
    options += [f"--loader:{script_path.suffix}=ts", f"--outfile={compiled_path}", "--log-level=error"]
    build_command = ["npx", "--yes", "--prefer-offline", _ESBUILD, str(script_path), *options]
    return ["node", "--enable-source-maps", str(compiled_path)], build_command
