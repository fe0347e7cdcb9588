"""The commands that show an existing trigger or change its status."""

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    Lines,
    TriggerNameArgument,
    YesOption,
    format_fields,
    format_preview,
    format_time,
    indent_untrusted,
    join_lines,
    print_json,
    print_result,
    print_stdout,
    print_warnings,
    require_confirmation,
    show_spinner,
)
from bot0_dagster.cli.trigger_list import format_next_run
from bot0_dagster.common.text import format_count
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services import diagnostics, permission_summary, triggers
from bot0_dagster.services.trigger_details import TriggerDetails, get_trigger_details, list_option_values

app = typer.Typer()


@app.command("get")
def show_trigger(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Show a trigger: its definition, state, errors and notes."""
    details = get_trigger_details(get_principal(context), name)
    if as_json:
        print_json(details.to_fields())
    else:
        print_stdout(_format_details(details))


@app.command("why")
def diagnose_trigger(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Explain why a trigger has not fired, or has unprocessed events."""
    findings = diagnostics.diagnose_trigger(triggers.find_trigger(get_principal(context), name))
    print_result(findings, as_json, join_lines(f"{item.cause:<15} {item.detail}" for item in findings))


@app.command("pause")
def pause_trigger(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Stop polling, and hold pending and new events."""
    trigger = triggers.find_trigger(get_principal(context), name)
    print_warnings(triggers.pause_trigger(trigger.id))
    _print_change(context, trigger, as_json, f"Paused {trigger.name}.")


@app.command("resume")
def resume_trigger(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Continue from the stored state, and clear the error log."""
    trigger = triggers.find_trigger(get_principal(context), name)
    triggers.resume_trigger(trigger.id)
    message = (
        f"{trigger.name} is already active." if trigger.status == "active" else f"Resumed {trigger.name}."
    )
    _print_change(context, trigger, as_json, message)


@app.command("reset-state")
def reset_state(
    context: typer.Context, name: TriggerNameArgument, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Empty the state and delete the seen ids, so that everything fires again."""
    trigger = triggers.find_polled_trigger(get_principal(context), name)
    require_confirmation(f"Reset {trigger.name}, so that everything it finds fires again?", yes)
    triggers.reset_state(trigger.id)
    _print_change(context, trigger, as_json, f"Reset the state of {trigger.name}.")


@app.command("delete")
def delete_trigger(
    context: typer.Context, name: TriggerNameArgument, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a trigger, with its schedule, polls and events."""
    trigger = triggers.find_trigger(get_principal(context), name)
    unfinished = format_count(triggers.count_unfinished_events(trigger.id), "unfinished event")
    require_confirmation(f"Delete {trigger.name} and cancel {unfinished}?", yes)
    with show_spinner("Deleting"):
        result = triggers.delete_trigger(trigger)
    cancelled = format_count(result.cancelled_events, "unfinished event")
    print_result(result, as_json, f"Deleted {trigger.name}, and cancelled {cancelled}.")
    print_warnings(result.warnings)


@app.command("poll")
def poll_trigger(context: typer.Context, name: TriggerNameArgument, as_json: JsonOption = False) -> None:
    """Poll now, and store the events. `bot0 up` runs their responses."""
    trigger = triggers.find_polled_trigger(get_principal(context), name)
    with show_spinner("Polling"):
        report = triggers.poll_trigger(trigger).build_report()
    if as_json:
        print_json(report)
    if report.outcome == "failed":
        raise Bot0Error(f"The poll of {trigger.name} failed ({report.error_class}): {report.summary}")
    if not as_json:
        print_stdout(join_lines(filter(None, [report.summary, indent_untrusted(report.log)])))


def _print_change(context: typer.Context, trigger: Trigger, as_json: bool, message: str) -> None:
    if as_json:
        print_json(get_trigger_details(get_principal(context), trigger.name).to_fields())
    else:
        print_stdout(message)


def _format_details(details: TriggerDetails) -> Lines:
    trigger, report = details.trigger, details.report
    definition = {
        "source": trigger.source.kind,
        "file": trigger.file and trigger.file.path,
        "url": report.url,
    }
    lines = [
        f"{trigger.name}  {trigger.id}",
        _format_status(details),
        "Definition:",
        format_fields(definition),
        *(format_fields({option.label: option.text}) for option in list_option_values(trigger)),
    ]
    if report.powers:
        lines += ["Permissions:", format_fields(report.powers)]
    open_notes = (note for note in trigger.improvement_notes if note.status == "open")
    lines += (f"Note: {note.diagnosis} {note.suggestedFix}" for note in open_notes)
    lines += (
        f"{format_time(poll.started_at)}  {poll.outcome:<9} {poll.summary}" for poll in report.recent_polls
    )
    return join_lines(lines)


def _format_status(details: TriggerDetails) -> Lines:
    trigger, report = details.trigger, details.report
    dropped = f"{report.filtered_count:,} filtered, {report.duplicate_count:,} duplicate"
    return format_fields(
        {
            "status": report.status,
            "file error": report.file_error,
            "next run": format_next_run(trigger),
            "state": trigger.is_polled and format_preview(report.state, 300),
            "polls": trigger.is_polled
            and f"{report.poll_count:,}, last {format_time(report.last_polled_at)}",
            "fires": f"{report.fire_count:,}, last {format_time(report.last_fired_at)}",
            "events": ", ".join(f"{total:,} {status}" for status, total in report.events.items()),
            "dropped": (report.filtered_count or report.duplicate_count) and dropped,
            "last refusal": report.last_refused_at
            and f"{format_time(report.last_refused_at)}, bad signature",
            "remote id": report.composio_trigger_id,
            "synced": report.synced_at and format_time(report.synced_at),
            "spent today": permission_summary.format_spend(report.spend_today),
            "held by": report.outage,
            "last error": report.last_error,
            "failures": report.consecutive_failures and f"{report.consecutive_failures} in a row",
        }
    )
