"""The settings: their declarations, their loading from the environment and `.env`, and the home's files."""

from bot0_dagster.config.directories import get_agentmd_directory, list_env_files, resolve_directories
from bot0_dagster.config.loader import get_settings
from bot0_dagster.config.settings import RejectedValue, Settings, is_variable_name, select_secret_values
from bot0_dagster.config.supervisor_info import SupervisorInfo, read_supervisor_info
from bot0_dagster.config.variables import (
    LOOPBACK,
    PRIVATE_VARIABLES,
    STARTUP_VARIABLES,
    VARIABLES,
    Variable,
    split_urls,
)

__all__ = [
    "LOOPBACK",
    "PRIVATE_VARIABLES",
    "STARTUP_VARIABLES",
    "VARIABLES",
    "RejectedValue",
    "Settings",
    "SupervisorInfo",
    "Variable",
    "get_agentmd_directory",
    "get_settings",
    "is_variable_name",
    "list_env_files",
    "read_supervisor_info",
    "resolve_directories",
    "select_secret_values",
    "split_urls",
]
