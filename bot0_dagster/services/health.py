"""Detects stalls and missing configuration, for `/healthz` and `bot0 doctor`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bot0_dagster.common.text import format_count
from bot0_dagster.config import get_settings, read_supervisor_info
from bot0_dagster.db import claims, daemons, database, triggers
from bot0_dagster.db import health as queries
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models import agent_file
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.sources.polling.engine import admission, poller

NOT_TICKING = (
    "Dagster is not ticking the inbox sensor. That needs a `bot0 up`, the sensor switched on, "
    "and from another machine an --address that it can reach."
)
STALL_SECONDS = 60
# While other polls start, an overdue one may only be queued in a burst.
BACKLOG_SECONDS = 300
HANGING_SECONDS = 15


@dataclass(frozen=True)
class Problem:
    code: str
    # Shown without a login, so it names no trigger, path or host.
    message: str
    # Whether the daemon has stopped working. A restart would not fix any other problem.
    is_fatal: bool = False
    trigger_names: Sequence[str] = ()


def list_problems() -> list[Problem]:
    """Return this daemon's problems, across all users, with any fatal one first."""
    try:
        with database.confine(OPERATOR):
            stalls = [*_check_daemon()] or [*_check_events(), *_check_schedules(), *_check_hanging_polls()]
            return sorted([*stalls, *_check_configuration()], key=lambda problem: not problem.is_fatal)
    except Bot0Error:
        return [Problem("database", "Cannot use the database. `bot0 doctor` shows why.", is_fatal=True)]


def _check_daemon() -> Iterator[Problem]:
    if (up := read_supervisor_info(get_settings().home)) and not up.ready:
        yield Problem("daemon", "bot0 is starting.", is_fatal=True)
    elif not (daemon := daemons.get_local_status()).online:
        hint = "See logs/maintenance.log in the home." if up else "Start it with `bot0 up`."
        yield Problem("daemon", f"The daemon is not running. {hint}", is_fatal=True)
    elif not daemon.ticking:
        yield Problem("daemon", NOT_TICKING, is_fatal=True)


def _check_events() -> Iterator[Problem]:
    if names := claims.list_unclaimed_triggers(daemons.get_local_daemon().id, STALL_SECONDS):
        activity = queries.get_attempt_activity(STALL_SECONDS)
        if not activity.has_progress:
            subject = format_count(len(names), "trigger")
            message = f"No run has claimed the events of {subject} for {STALL_SECONDS} s."
            # A restart would interrupt the attempts that occupy the workers.
            yield Problem("events_unclaimed", message, not activity.is_running, names)


def _check_schedules() -> Iterator[Problem]:
    overdue = queries.list_overdue_triggers(STALL_SECONDS)
    is_fatal = bool(overdue) and not queries.has_recent_poll(STALL_SECONDS)
    min_seconds = STALL_SECONDS if is_fatal else BACKLOG_SECONDS
    if names := [trigger.name for trigger in overdue if trigger.overdue_seconds >= min_seconds]:
        message = (
            f"The poll or schedule of {format_count(len(names), 'trigger')} is over {min_seconds} s late."
        )
        yield Problem("polls_overdue", message, is_fatal, names)


def _check_hanging_polls() -> Iterator[Problem]:
    if names := queries.list_hanging_triggers(
        running_seconds=HANGING_SECONDS,
        slow_seconds=admission.SLOW_POLL_SECONDS,
        lease_margin_seconds=poller.LEASE_MARGIN_SECONDS,
        window_seconds=BACKLOG_SECONDS,
    ):
        message = f"The poll of {format_count(len(names), 'trigger')} is hanging or has just timed out."
        yield Problem("polls_hanging", message, trigger_names=names)


def _check_configuration() -> Iterator[Problem]:
    agents_directory = get_settings().workspace / agent_file.AGENTS_DIRECTORY
    is_directory = cache(lambda path: Path(path).is_dir())
    locations = queries.list_trigger_locations()
    names_by_code = {
        "secret_missing": [
            trigger.name
            for trigger in triggers.get_triggers(queries.list_triggers_without_secret())
            if trigger.source.is_secret_missing()
        ],
        "directory_missing": [trigger.name for trigger in locations if not is_directory(trigger.cwd)],
        "agent_file_not_served": [
            trigger.name
            for trigger in locations
            if trigger.file_path and Path(trigger.file_path).parent != agents_directory
        ],
    }
    for code, template in (
        ("secret_missing", "The hook secret of {} is not set, so every delivery gets a 503."),
        ("directory_missing", "The working directory of {} does not exist."),
        ("agent_file_not_served", "The agent file of {} is outside the workspace, so its edits are ignored."),
    ):
        if names := sorted(names_by_code[code]):
            yield Problem(code, template.format(format_count(len(names), "trigger")), trigger_names=names)
