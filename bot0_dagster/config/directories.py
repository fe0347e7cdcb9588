"""Locates the home, the workspace and the `.env` files."""

import os
from functools import cache
from pathlib import Path

from platformdirs import user_data_path

from bot0_dagster.common import env_file
from bot0_dagster.config.supervisor_info import read_supervisor_info


@cache
def resolve_directories() -> tuple[Path, Path]:
    """Return the home and the workspace: the directory of the running `bot0 up`, else the current one."""
    cwd = Path.cwd()
    configured_home = os.environ.get("BOT0_HOME")
    if not configured_home:
        configured_home = env_file.read_variables(cwd / ".env", skip_invalid_lines=True).get("BOT0_HOME")
    # `Path.expanduser` raises on an unknown ~user.
    home = Path(os.path.expanduser(configured_home or user_data_path("bot0"))).resolve()  # noqa: PTH111
    supervisor = read_supervisor_info(home)
    workspace = Path(supervisor.workspace) if supervisor else cwd
    if workspace != cwd and not configured_home:
        # Raise for a skipped line, since it may have named another home.
        env_file.read_variables(cwd / ".env")
    return home, workspace


def get_agentmd_directory() -> Path:
    return Path.home() / ".config" / "agentmd"


def list_env_files(workspace: Path) -> list[Path]:
    """Return the `.env` files in rising precedence. With agent files, Agentmd's two are among them."""
    agents_directory = workspace / "agents"
    if not agents_directory.is_dir():
        return [workspace / ".env"]
    return [get_agentmd_directory() / ".env", agents_directory / "_config" / ".env", workspace / ".env"]
