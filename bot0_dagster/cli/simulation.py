"""The command `test`, which runs a response on a sample and simulates its side effects."""

from pathlib import Path
from typing import Annotated

import typer

from bot0_dagster.cli.approvals import prompt_for_decision
from bot0_dagster.cli.events import format_attempt
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    Lines,
    TriggerNameArgument,
    indent_untrusted,
    is_interactive,
    join_lines,
    print_json,
    print_stderr,
    print_stdout,
    print_warnings,
)
from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import format_count, read_user_file, truncate_end
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.tool_call import SimulatedCall
from bot0_dagster.services import inline_runs

app = typer.Typer()

_MAX_ARGUMENT_CHARS = 2000


@app.command("test")
def test_trigger(
    context: typer.Context,
    name: TriggerNameArgument,
    event: Annotated[
        str | None, typer.Option(metavar="ID", help="A past event. Default: the latest that was found.")
    ] = None,
    payload: Annotated[Path | None, typer.Option(metavar="FILE", help="A JSON payload instead.")] = None,
    event_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The payload's event type, such as issues.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Also run the tools that have side effects.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run the response once, here, on a sample. Tools with side effects are simulated. A command is not."""
    if is_interactive():
        print_stderr(f"Testing {name}…")
    result = inline_runs.run_test(
        get_principal(context),
        name,
        event_id=event,
        payload=_read_payload(payload) if payload else None,
        event_type=event_type,
        is_live=live,
        decide=prompt_for_decision if is_interactive() else None,
    )
    if as_json:
        print_json(result)
    else:
        _print_simulation(result)
    if result.status == "waiting":
        print_stderr("It waits for your decision: see `bot0 approvals`. `bot0 up` then resumes it.")
    elif result.status != "completed":
        raise Bot0Error(result.error or f"The test was {result.status}.")


def _read_payload(path: Path) -> Json:
    return exact_json.parse_json(read_user_file(path, limits.OUTPUT_BYTES), str(path))


def _print_simulation(result: inline_runs.SimulationResult) -> None:
    print_stdout(format_attempt(result))
    if calls := result.simulated_calls:
        heading = f"Simulated {format_count(len(calls), 'call')}. With --live, it would run:"
        print_stdout(join_lines([heading, *map(_format_call, calls)]))
    if result.targets_notified:
        print_stdout(f"Notified {format_count(result.targets_notified, 'target')}.")
    print_warnings(result.warnings)


def _format_call(call: SimulatedCall) -> Lines:
    approval = f", after asking because {call.approval_reason}" if call.approval_reason else ""
    lines = [f"  {call.tool}{approval}"]
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else exact_json.dumps(value)
        lines.append(indent_untrusted(f"{name}: {truncate_end(text, _MAX_ARGUMENT_CHARS)}"))
    return join_lines(lines)
