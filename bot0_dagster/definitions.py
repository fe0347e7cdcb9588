"""The module that Dagster loads. Importing it starts no thread and opens no connection."""

from contextlib import suppress

from bot0_dagster.common.network_environment import ignore_default_netrc
from bot0_dagster.errors import DatabaseUnavailableError
from bot0_dagster.orchestration.repository import build_repository
from bot0_dagster.runtime.maintenance.unsupervised import UnsupervisedMaintenance
from bot0_dagster.services import relocation


def _record_workspace() -> None:
    """Under `dagster dev`, no supervisor has recorded it. A database outage must not fail the code server."""
    with suppress(DatabaseUnavailableError):
        relocation.detect_renamed_workspace()


ignore_default_netrc()
bot0 = build_repository(
    on_server_start=_record_workspace, on_inbox_tick=UnsupervisedMaintenance().ensure_running
)
