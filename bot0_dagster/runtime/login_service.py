"""Runs bot0 from login, as a systemd user unit or, on macOS, a launchd agent."""

import os
import plistlib
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bot0_dagster.common.text import collapse_whitespace
from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error

NAME = "bot0"
_SYSTEMCTL = ("systemctl", "--user")


def get_service_path() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist"
    return Path(
        os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", f"{NAME}.service"
    )


def install_service(arguments: Sequence[str]) -> Path:
    """Run `bot0 ARGUMENTS` in the workspace, now and from each login. The file holds no secrets."""
    settings, path = get_settings(), get_service_path()
    # Without -P, a file in the workspace could shadow a module.
    command = [sys.executable, "-P", "-m", "bot0_dagster", *arguments]
    env = {"BOT0_HOME": str(settings.home), "PATH": os.environ["PATH"]}
    if path.exists():
        uninstall_service()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if sys.platform == "darwin":
            path.write_bytes(
                render_launchd_agent(
                    command, settings.workspace, env, settings.ensure_directory("logs") / "service.log"
                )
            )
            _run_command("launchctl", "bootstrap", f"gui/{os.getuid()}", str(path))
        else:
            path.write_text(render_systemd_unit(command, settings.workspace, env))
            _run_command(*_SYSTEMCTL, "daemon-reload")
            _run_command(*_SYSTEMCTL, "enable", "--now", path.name)
    except Bot0Error:
        path.unlink(missing_ok=True)
        raise
    return path


def uninstall_service() -> Path:
    if not (path := get_service_path()).exists():
        raise Bot0Error(f"No service is installed: there is no {path}.")
    if sys.platform == "darwin":
        # This fails if the agent is not loaded, which is the desired state.
        subprocess.run(["launchctl", "bootout", f"gui/{os.getuid()}/{NAME}"], capture_output=True)
    else:
        _run_command(*_SYSTEMCTL, "disable", "--now", path.name)
    path.unlink()
    return path


def render_systemd_unit(command: Sequence[str], working_directory: Path, env: dict[str, str]) -> str:
    if not str(working_directory).isprintable() or str(working_directory).endswith((" ", "\\")):
        raise Bot0Error(f"A systemd unit cannot name the directory {str(working_directory)!r}. Rename it.")
    lines = [
        *("[Unit]", "Description=bot0", "StartLimitIntervalSec=0", "", "[Service]"),
        "ExecStart=:" + " ".join(map(_quote_word, command)),
        f"WorkingDirectory={str(working_directory).replace('%', '%%')}",
        *(f"Environment={_quote_word(f'{name}={value}')}" for name, value in env.items()),
        # Only the supervisor gets the signal, and it stops the other processes in order.
        *("KillMode=mixed", "Restart=always", "RestartSec=5", "", "[Install]", "WantedBy=default.target"),
    ]
    return "\n".join(lines) + "\n"


def render_launchd_agent(
    command: Sequence[str], working_directory: Path, env: dict[str, str], log_path: Path
) -> bytes:
    return plistlib.dumps(
        {
            "Label": NAME,
            "ProgramArguments": list(command),
            "WorkingDirectory": str(working_directory),
            "EnvironmentVariables": env,
            "RunAtLoad": True,
            "KeepAlive": True,
            "StandardOutPath": str(log_path),
            "StandardErrorPath": str(log_path),
        }
    )


def _quote_word(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%"}
    return f'"{word.translate(str.maketrans(escapes))}"'


def _run_command(*command: str) -> None:
    try:
        subprocess.run(command, capture_output=True, text=True, check=True)
    except FileNotFoundError:
        raise Bot0Error(f"This machine has no {command[0]}, so bot0 cannot run as a service.") from None
    except subprocess.CalledProcessError as error:
        raise Bot0Error(f"`{' '.join(command)}` failed: {collapse_whitespace(error.stderr)}") from None
