"""Writes Dagster's configuration files into `dagster/` in the home, which serves as DAGSTER_HOME."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from bot0_dagster import PACKAGE_DATA
from bot0_dagster.config import get_settings


def write_instance_config(*, overwrite: bool = True) -> Path:
    """Copy the packaged dagster.yaml, and return the directory."""
    path = get_settings().ensure_directory("dagster") / "dagster.yaml"
    if overwrite or not path.exists():
        shutil.copyfile(PACKAGE_DATA / "dagster.yaml", path)
    return path.parent


def write_locations(sockets_by_location: Mapping[str, Path]) -> None:
    servers = [
        {"grpc_server": {"location_name": name, "socket": str(path)}}
        for name, path in sockets_by_location.items()
    ]
    path = get_settings().ensure_directory("dagster") / "workspace.yaml"
    path.write_text(json.dumps({"load_from": servers}))
