"""Lookup and configuration of the daemons on which triggers run."""

from uuid import UUID

from bot0_dagster.db import daemons, served_triggers
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.daemon import Daemon, DaemonRole
from bot0_dagster.models.trigger import Trigger


def list_daemons() -> list[Daemon]:
    return daemons.list_daemons()


def find_daemon(identifier: str | UUID) -> Daemon:
    """Return the daemon whose id or alias is `identifier`, or else the one with that name."""
    candidates = list_daemons()
    matches = [daemon for daemon in candidates if str(identifier) in (str(daemon.id), daemon.alias)]
    matches = matches or [daemon for daemon in candidates if identifier == daemon.name]
    if len(matches) != 1:
        subject = "Several daemons are" if matches else "No daemon is"
        raise Bot0Error(f"{subject} named {identifier!r}. `bot0 network` lists their ids.")
    return matches[0]


def configure_local_daemon(role: DaemonRole | None, alias: str | None, backup: str | None) -> None:
    """Set each value that is not None. An empty `alias` or `backup` clears it."""
    if role == "daily-driver" and (name := served_triggers.find_polled_trigger_name()):
        raise Bot0Error(
            f"{name} is polled, so it needs an agent daemon. `bot0 edit {name} --daemon` moves it."
        )
    if alias and any(alias == daemon.alias for daemon in list_daemons() if not daemon.local):
        raise Bot0Error(f"Another daemon has the alias {alias!r}.")
    columns: daemons.DaemonColumns = {"role": role} if role else {}
    if alias is not None:
        columns["alias"] = alias or None
    if backup is not None:
        columns["backup_id"] = _find_backup_daemon(backup).id if backup else None
    if columns:
        daemons.update_local_daemon(**columns)


def require_local_daemon(trigger: Trigger) -> None:
    if trigger.target_daemon_id != daemons.get_local_daemon().id:
        label = find_daemon(trigger.target_daemon_id).label
        raise Bot0Error(f"{trigger.name} runs on the daemon {label}. Run the command there.")


def _find_backup_daemon(identifier: str) -> Daemon:
    daemon = find_daemon(identifier)
    if daemon.local or daemon.role != "agent":
        raise Bot0Error(f"The backup must be another daemon, whose role is agent. {identifier} is not.")
    return daemon
