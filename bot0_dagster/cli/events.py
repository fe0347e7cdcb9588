"""The commands `events`, `images`, `logs`, `replay` and `cancel`."""

import base64
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    EventIdArgument,
    JsonOption,
    Lines,
    TriggerNameArgument,
    format_preview,
    format_time,
    indent_untrusted,
    join_lines,
    print_json,
    print_list,
    print_result,
    print_stdout,
    show_spinner,
)
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import format_count
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.attempt import Attempt, AttemptSummary
from bot0_dagster.models.event import Event, EventStatus
from bot0_dagster.models.poll import Poll
from bot0_dagster.services import events

app = typer.Typer()

TargetArgument = Annotated[str, typer.Argument(help="An event's id or id prefix, or a trigger's name.")]

_TABLE_ROW_COUNT = 50
_TABLE_PAYLOAD_CHARS = 4000


@app.command("events")
def list_events(
    context: typer.Context,
    name: TriggerNameArgument,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, metavar="N", help=f"The latest N. Default: {_TABLE_ROW_COUNT}, or all as JSON."
        ),
    ] = None,
    status: Annotated[
        EventStatus | None, typer.Option(case_sensitive=False, help="Only this status.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List a trigger's events, oldest first."""
    principal = get_principal(context)
    if as_json:
        return print_json(events.list_events(principal, name, limit, status))
    print_list(
        events.list_events(principal, name, limit or _TABLE_ROW_COUNT, status, _TABLE_PAYLOAD_CHARS),
        as_json,
        {
            "ID": lambda event: event.id.hex[:8],
            "CREATED": lambda event: format_time(event.created_at),
            "TYPE": lambda event: f"{event.type} (test)" if event.is_test else event.type,
            "STATUS": _format_status,
            "PAYLOAD": _format_payload,
        },
        f"No events. `bot0 logs {name} --polls` shows what its polls found.",
    )


@app.command("images")
def save_images(context: typer.Context, event: EventIdArgument, as_json: JsonOption = False) -> None:
    """Save an event's images in the current directory."""
    file_names = []
    for name, url in events.get_event_images(get_principal(context), event).items():
        extension, _, data = url.removeprefix("data:image/").partition(";base64,")
        file_names.append(f"{event[:8]}-{name}.{extension}")
        Path(file_names[-1]).write_bytes(base64.b64decode(data))
    print_result(file_names, as_json, join_lines(file_names) or "The event has no images.")


@app.command("logs")
def show_logs(
    context: typer.Context,
    target: Annotated[
        str | None, typer.Argument(help="A trigger's name or an event's id. Default: all.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="The latest N.")] = 20,
    show_polls: Annotated[bool, typer.Option("--polls", help="Show a trigger's polls instead.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the latest responses, with their tool calls, tokens and cost. The JSON has each transcript."""
    if show_polls:
        if not target:
            raise Bot0Error("--polls needs a trigger's name.")
        polls = events.list_polls(get_principal(context), target, limit)
        return print_result(polls, as_json, join_lines(map(_format_poll, polls)) or "No polls yet.")
    attempts = events.list_attempts(get_principal(context), target, limit)
    if as_json:
        return print_json(attempts)
    empty_message = "No responses yet. `bot0 logs NAME --polls` shows a trigger's polls."
    print_stdout(join_lines(map(format_attempt, attempts)) or empty_message)


@app.command("replay")
def replay_events(
    context: typer.Context,
    target: TargetArgument,
    from_start: Annotated[
        bool, typer.Option("--afresh", help="Restart the agent, which repeats its tool calls.")
    ] = False,
    day: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Only that day's events.")
    ] = None,
    include_finished: Annotated[
        bool, typer.Option("--all", help="Include completed and cancelled events.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Requeue a held, failed or cancelled event, or all held and failed events of a trigger."""
    with show_spinner("Queuing"):
        replayed_count = events.replay_events(
            get_principal(context), target, from_start, day.date() if day else None, include_finished
        )
    message = f"Queued {format_count(replayed_count, 'event')} again."
    print_result(events.ReplayResult(replayed=replayed_count), as_json, message)


@app.command("cancel")
def cancel_events(context: typer.Context, target: TargetArgument, as_json: JsonOption = False) -> None:
    """Cancel an unfinished event, or all those of a trigger. A running response is stopped."""
    with show_spinner("Cancelling"):
        cancelled_count = events.cancel_events(get_principal(context), target)
    message = f"Cancelled {format_count(cancelled_count, 'event')}."
    print_result(events.CancelResult(cancelled=cancelled_count), as_json, message)


def format_attempt(attempt: AttemptSummary) -> Lines:
    """Return a heading, the tool calls if `attempt` has a transcript, and its output, log and error."""
    event = f"{attempt.event_type} {attempt.event_id.hex[:8]}" if attempt.event_id else "(deleted)"
    heading = [format_time(attempt.started_at), attempt.trigger_name, event, attempt.status]
    transcript = attempt.transcript if isinstance(attempt, Attempt) else []
    resume_index = _find_resume_index(transcript, attempt.started_at) if attempt.attempt > 1 else 0
    if attempt.attempt > 1:
        heading.append("resumed" if resume_index else f"attempt {attempt.attempt}")
    if attempt.model:
        cost = "no known price" if attempt.cost_usd is None else f"${attempt.cost_usd:.4f}"
        heading.append(f"{attempt.model}, {attempt.input_tokens}+{attempt.output_tokens} tokens, {cost}")
    texts = dict.fromkeys(filter(None, [attempt.output, attempt.log, attempt.error]))
    calls = _format_tool_calls(transcript[resume_index:])
    return join_lines(["  ".join(heading), *calls, *map(indent_untrusted, texts)])


def _find_resume_index(transcript: list[Json], started_at: datetime) -> int:
    """Return the index of the last model reply before `started_at`, which an earlier attempt saved, or 0."""
    indexes = (
        index
        for index, message in enumerate(transcript)
        if message["kind"] == "response" and datetime.fromisoformat(message["timestamp"]) < started_at
    )
    return max(indexes, default=0)


def _format_tool_calls(transcript: list[Json]) -> Iterator[str]:
    for part in (part for message in transcript for part in message["parts"]):
        if part["part_kind"] == "tool-call":
            yield f"    > {part['tool_name']} {format_preview(part['args'], 200)}"
        elif part["part_kind"] in ("tool-return", "retry-prompt"):
            yield f"    < {format_preview(part['content'], 200)}"


def _format_status(event: Event) -> str:
    return f"{event.status}: {format_preview(event.reason, 60)}" if event.reason else event.status


def _format_payload(event: Event) -> str:
    return format_preview(event.payload, 80) + (f" [{event.note}]" if event.note else "")


def _format_poll(poll: Poll) -> Lines:
    heading = f"{format_time(poll.started_at)}  {poll.error_class or poll.outcome:<9} {poll.summary}"
    return join_lines(filter(None, [heading, indent_untrusted(poll.log)]))
