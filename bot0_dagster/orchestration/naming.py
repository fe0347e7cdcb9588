"""The names of bot0's definitions and tags in Dagster. Stored runs and ticks refer to them."""

import os
import re
from typing import Literal
from uuid import UUID

from bot0_dagster.db import daemons

type AssetKind = Literal["source", "response"]

DEFINITIONS_MODULE = "bot0_dagster.definitions"
LOCATION = "bot0"
# Also the attribute of DEFINITIONS_MODULE that holds it.
REPOSITORY = "bot0"
INBOX_SENSOR = "inbox"
RESPOND_JOB = "respond"
HEALTH_JOB = "check_health"
WORKER_TAG = "bot0/worker"
TRIGGER_TAG = "bot0/trigger"


def get_location_name(daemon_id: UUID) -> str:
    """Return `bot0` for the first daemon, or under `dagster dev` the local one. Others get a suffix."""
    is_dagster_dev = os.environ.get("DAGSTER_IS_DEV_CLI")
    primary_id = daemons.get_local_daemon().id if is_dagster_dev else daemons.get_first_daemon_id()
    return LOCATION if daemon_id == primary_id else f"{LOCATION}_{daemon_id.hex[:8]}"


def get_sensor_name(trigger_name: str, trigger_id: UUID) -> str:
    """The id distinguishes the name from reserved words, and from that of a deleted trigger's sensor."""
    return f"{slugify_name(trigger_name)}_{trigger_id.hex[:8]}"


def slugify_name(trigger_name: str) -> str:
    return re.sub(r"\W", "_", trigger_name, flags=re.ASCII)


def get_asset_key_path(trigger_id: UUID, trigger_name: str, kind: AssetKind) -> list[str]:
    """The id is a separate component, since the asset graph shows only the last one."""
    return [trigger_id.hex[:8], f"{slugify_name(trigger_name)}_{kind}"]


def is_trigger_sensor(location_name: str, sensor_name: str) -> bool:
    is_own_location = re.fullmatch(rf"{LOCATION}(_[0-9a-f]{{8}})?", location_name)
    return bool(is_own_location and re.fullmatch(r"\w+_[0-9a-f]{8}", sensor_name))
