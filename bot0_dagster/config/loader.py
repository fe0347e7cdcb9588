"""Loads the settings from the environment and then `.env`, which is read again whenever it changes.

An invalid value stops a process from starting. After the start, the last valid value replaces it. `bot0 up`
publishes its valid values in the home, for the processes that start while it runs.
"""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bot0_dagster.common import env_file, network_environment
from bot0_dagster.config import supervisor_info
from bot0_dagster.config.directories import list_env_files, resolve_directories
from bot0_dagster.config.settings import RejectedValue, Settings
from bot0_dagster.config.variables import STARTUP_VARIABLES, VARIABLES
from bot0_dagster.errors import Bot0Error

# Yields the name of each invalid variable, with a message.
type ErrorFinder = Callable[[Settings], Iterable[tuple[str, str]]]

logger = logging.getLogger(__name__)
_last_loaded: dict[Path, Settings] = {}


class _InvalidValuesError(Bot0Error):
    def __init__(self, messages_by_name: dict[str, str]) -> None:
        super().__init__(next(iter(messages_by_name.values())))
        self.messages_by_name = messages_by_name


def get_settings() -> Settings:
    """Return the settings in effect. Unless a file has changed, this costs a few `stat` calls."""
    home, workspace = resolve_directories()
    paths = [*list_env_files(workspace), home / supervisor_info.SNAPSHOT_FILE]
    return _apply_settings(home, workspace, *map(_get_file_version, paths))


def load_settings(home: Path, workspace: Path, find_errors: ErrorFinder | None = None) -> Settings:
    """Read `.env`, and replace each invalid value with the last valid one. Raise if there is none.

    `find_errors` makes further checks. Without it, the results that `bot0 up` has published apply.
    """
    snapshot = supervisor_info.read_snapshot(home, workspace)
    previous = snapshot or _last_loaded.get(workspace)
    try:
        values = dict(
            item for path in list_env_files(workspace) for item in env_file.read_variables(path).items()
        )
    except Bot0Error as error:
        if not previous:
            raise
        return _build_settings(home, workspace, previous.dotenv, [RejectedValue("", "", str(error))])

    def build_with_fallbacks(errors: Mapping[str, str]) -> Settings:
        if errors and not previous:
            raise _InvalidValuesError(dict(errors))
        unchanged_names = {*errors, *(STARTUP_VARIABLES if snapshot else ())}
        dotenv = {name: value for name, value in values.items() if name not in unchanged_names}
        if previous:
            dotenv |= {name: value for name, value in previous.dotenv.items() if name in unchanged_names}
        rejections = [RejectedValue(name, values.get(name, ""), errors[name]) for name in errors]
        return _build_settings(home, workspace, dotenv, rejections)

    errors: dict[str, str] = {}
    try:
        _build_settings(home, workspace, values)
    except _InvalidValuesError as error:
        errors |= error.messages_by_name
    if find_errors:
        errors.update(find_errors(build_with_fallbacks(errors)))
    elif snapshot:
        errors |= {name: message for name, value, message in snapshot.rejections if values.get(name) == value}
    return build_with_fallbacks(errors)


def publish_settings(accepted: Settings) -> None:
    snapshot = supervisor_info.SettingsSnapshot(
        workspace=str(accepted.workspace), dotenv=dict(accepted.dotenv), rejections=[*accepted.rejections]
    )
    supervisor_info.write_snapshot(accepted.home, snapshot)


@lru_cache(maxsize=1)
def _apply_settings(home: Path, workspace: Path, *_file_versions: object) -> Settings:
    current, previous = load_settings(home, workspace), _last_loaded.get(workspace)
    for rejection in current.rejections:
        if not previous or rejection not in previous.rejections:
            logger.warning("Warning: %s", rejection.describe())
    network_environment.export_variables(current.dotenv, workspace, current.host)
    _last_loaded[workspace] = current
    return current


def _build_settings(
    home: Path, workspace: Path, dotenv: Mapping[str, str], rejections: Iterable[RejectedValue] = ()
) -> Settings:
    """An argument overrides the environment, so `dotenv` supplies only the variables that are unset there."""
    names = (variable.name for variable in VARIABLES if not os.environ.get(variable.name))
    arguments: dict[str, Any] = {name: dotenv[name] for name in names if dotenv.get(name)}
    arguments |= {"BOT0_HOME": home, "workspace": workspace, "dotenv": dotenv, "rejections": (*rejections,)}
    try:
        return Settings(**arguments)
    except ValidationError as error:
        # A parser's message is in the context.
        causes = {
            str(each["loc"][0]): each.get("ctx", {}).get("error", each["msg"]) for each in error.errors()
        }
        raise _InvalidValuesError({name: f"{name} {cause}" for name, cause in causes.items()}) from None


def _get_file_version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
