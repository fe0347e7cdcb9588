"""Tracks a trigger's failed polls: its error log, improvement notes, auto-pause and auto-resume."""

from dataclasses import replace
from datetime import datetime, timedelta

from bot0_dagster.common import limits
from bot0_dagster.common.text import truncate_start
from bot0_dagster.db import outbox, triggers
from bot0_dagster.detectors.strategies import digest
from bot0_dagster.errors import Advice
from bot0_dagster.models.improvement_note import (
    ImprovementNote,
    append_note,
    create_note,
    resolve_detection_notes,
)
from bot0_dagster.models.poll import ErrorClass, ErrorLogEntry, PollFailure
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.polling.engine import connectivity
from bot0_dagster.sources.polling.engine.detection_runner import DetectionResult
from bot0_dagster.sources.polling.options import PolledSource

MIN_PROBE_DELAY = timedelta(minutes=1)
MAX_PROBE_DELAY = timedelta(hours=6)

_EDIT_SCRIPT = "Fix it with `bot0 edit {name} --script FILE --keep-state`."
_ADVICE: dict[ErrorClass, Advice] = {
    "transient": Advice(
        "The source was unreachable or overloaded.", "Check the source, or poll it less often."
    ),
    "auth": Advice("The source refused the poll's credentials.", "Re-authenticate the connection."),
    "script_bug": Advice("The script itself fails.", _EDIT_SCRIPT),
    "source": Advice(
        "The source does not match the detector's options.", "Inspect it, and use `bot0 edit {name}`."
    ),
    "timeout": Advice(
        "The poll exceeds its timeout.", "Make it faster, or use `bot0 edit {name} --timeout SECONDS`."
    ),
    "invalid_output": Advice("The script's output violates the contract.", _EDIT_SCRIPT),
}


def is_probing(trigger: Trigger) -> bool:
    """Return whether the trigger is auto-paused, and is still polled so that it can resume."""
    return trigger.status == "error_paused" and trigger.get_source(PolledSource).auto_resume


def record_success(trigger: Trigger, now: datetime, warnings: str) -> dict[str, object]:
    """Queue any alerts, and return the columns that a successful poll sets. The error log is kept."""
    columns = _count_poll(trigger, now) | {"consecutive_failures": 0, "last_error": warnings or None}
    if warnings and warnings == trigger.last_error:
        weekly_key = f"{now:%G-%V} warning of {trigger.id} {digest(warnings)}"
        title = f"{trigger.name} has a lasting warning"
        outbox.add_notification(trigger.id, "alert", title, warnings, weekly_key)
    if trigger.consecutive_failures:
        columns["improvement_notes"] = resolve_detection_notes(trigger.improvement_notes)
    if is_probing(trigger):
        columns["status"] = "active"
        triggers.set_next_run_time(trigger.id, trigger.cron.get_next_slot(now))
        outbox.add_notification(trigger.id, "alert", f"{trigger.name} has resumed", "Its polls work again.")
    return columns


def record_failure(trigger: Trigger, result: DetectionResult, failure: PollFailure, now: datetime) -> str:
    """Record a failed poll, pause the trigger at the failure limit, and return the poll's summary."""
    exemption = _get_exemption(trigger, failure)
    message = f"{failure.message} (not counted: {exemption})" if exemption else failure.message
    failure_count = trigger.consecutive_failures + (not exemption)
    entry = ErrorLogEntry(
        timestamp=now.isoformat(),
        error=message,
        error_class=failure.error_class,
        stderr=truncate_start(result.log, 2 * limits.KB),
        exit_code=failure.exit_code,
        duration_ms=result.duration_ms,
    )
    error_log = [*trigger.error_log, entry][-limits.ERROR_LOG_ENTRIES :]
    columns = _count_poll(trigger, now) | {"consecutive_failures": failure_count, "error_log": error_log}
    columns |= {"last_error": message, "last_error_at": now}

    should_pause = trigger.status == "active" and failure_count >= limits.FAILURES_TO_PAUSE
    if should_pause or (failure.error_class == "auth" and failure_count >= limits.AUTH_FAILURES_TO_NOTE):
        note = _build_note(trigger, failure, error_log)
        columns["improvement_notes"] = append_note(trigger.improvement_notes, note)
        if should_pause:
            columns["status"] = "error_paused"
            _queue_pause_alert(trigger, failure_count, f"{message}\n{note.suggestedFix}")
    if should_pause or is_probing(trigger):
        probe_time = now + get_probe_delay(failure_count, failure.retry_after)
        triggers.set_next_run_time(trigger.id, trigger.cron.get_next_slot(probe_time))
    triggers.update_trigger(trigger.id, **columns)
    return message


def get_probe_delay(failure_count: int, retry_after: float | None = None) -> timedelta:
    """Return an exponential backoff, which is at least `retry_after` seconds up to its maximum."""
    exponent = min(max(failure_count - limits.FAILURES_TO_PAUSE, 0), 20)
    seconds = max(MIN_PROBE_DELAY.total_seconds() * 2**exponent, retry_after or 0)
    return timedelta(seconds=min(seconds, MAX_PROBE_DELAY.total_seconds()))


def _count_poll(trigger: Trigger, now: datetime) -> dict[str, object]:
    return {"poll_count": trigger.poll_count + 1, "last_polled_at": now}


def _get_exemption(trigger: Trigger, failure: PollFailure) -> str | None:
    """Return why `failure` does not count towards an auto-pause, or None if it does."""
    if trigger.home_daemon_id:
        return "it is away from its own daemon"
    if failure.error_class in ("transient", "timeout") and connectivity.has_just_resumed():
        return "the machine had just resumed from suspend"
    if failure.is_network_error and connectivity.is_offline():
        return "the machine was offline"
    return None


def _build_note(trigger: Trigger, failure: PollFailure, error_log: list[ErrorLogEntry]) -> ImprovementNote:
    advice = _ADVICE[failure.error_class]
    fix = advice.fix.format(name=trigger.name)
    note = create_note("bot0", "detection", failure.message, advice.diagnosis, fix, trigger.target_daemon_id)
    return replace(note, errorLog=error_log, script=trigger.source.to_fields().get("detection_script", ""))


def _queue_pause_alert(trigger: Trigger, failure_count: int, explanation: str) -> None:
    if trigger.get_source(PolledSource).auto_resume:
        next_step = "It keeps trying, and resumes by itself."
    else:
        next_step = f"Then run `bot0 resume {trigger.name}`."
    title = f"{trigger.name} is paused after {failure_count} failed polls"
    outbox.add_notification(trigger.id, "alert", title, f"{explanation} {next_step}")
