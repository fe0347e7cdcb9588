"""Backup and restore."""

import tempfile
from pathlib import Path

from bot0_dagster.config import get_settings, read_supervisor_info
from bot0_dagster.db import backups
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import Principal
from bot0_dagster.services.users import require_operator
from bot0_dagster.system import process_identity


def create_backup(principal: Principal, path: Path) -> None:
    """Write a backup to `path` atomically, readable only by its owner."""
    require_operator(principal)
    with tempfile.TemporaryDirectory(prefix=".bot0-backup-", dir=path.absolute().parent) as directory:
        temporary_path = Path(directory, "draft")
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            backups.write_backup(file)
        temporary_path.replace(path)


def restore_backup(principal: Principal, path: Path) -> None:
    """Restore the backup at `path`, and give this home the device id of the backup's daemon."""
    require_operator(principal)
    if read_supervisor_info(get_settings().home):
        raise Bot0Error("Stop `bot0 up` first.")
    with path.open("rb") as file:
        process_identity.set_device_id(backups.restore_backup(file))
