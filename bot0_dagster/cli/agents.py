"""The commands for agent files: `run`, `validate`, `new` and `export`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from bot0_dagster.cli import approvals, terminal
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, TriggerNameArgument
from bot0_dagster.common.text import format_count
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.agent_file import AGENTS_DIRECTORY
from bot0_dagster.services import file_triggers, inline_runs, trigger_export
from bot0_dagster.services.trigger_export import ExportResult

app = typer.Typer()


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    context: typer.Context,
    name: TriggerNameArgument,
    arguments: Annotated[list[str] | None, typer.Argument(help="$ARGUMENTS, or $0, $1 and so on.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only the final output.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run an agent now, in this terminal, and stream its output."""
    if sys.stderr.isatty() and not quiet:
        terminal.print_stderr(f"Running {name}…")
    principal = get_principal(context)
    terminal.print_warnings(file_triggers.load_agent(principal, name))
    streamed_chunks: list[str] = []

    def stream_text(text: str) -> None:
        streamed_chunks.append(text)
        terminal.write_output(text)

    result = inline_runs.run_trigger(
        principal,
        name,
        arguments or [],
        None if quiet or as_json else stream_text,
        approvals.prompt_for_decision if terminal.is_interactive() else None,
    )
    if streamed_chunks or (result.output and not as_json):
        terminal.write_output("\n" if streamed_chunks else f"{result.output}\n")
    terminal.print_warnings(result.warnings)
    # Dagster is slow to import, so the output is printed first.
    from bot0_dagster.orchestration.inline_runs import record_run

    result = replace(result, run_id=record_run(result))
    if as_json:
        terminal.print_json(result)
    if result.status == "waiting":
        raise Bot0Error("It waits for you: see `bot0 approvals`. Once you decide, `bot0 up` resumes it.")
    if result.status != "completed":
        raise Bot0Error(result.error or f"The run was {result.status}.")


@app.command()
def validate(
    files: Annotated[list[Path] | None, typer.Argument(help="Default: all of agents/*.md.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Check agent files, with nothing running."""
    paths = [
        file if file.suffix or file.exists() else Path(AGENTS_DIRECTORY, f"{file}.md") for file in files or []
    ]
    results = file_triggers.validate_files(paths)
    lines = []
    for result in results:
        lines.append(f"error    {result.error}" if result.error else f"ok       {result.file}")
        lines += [f"warning  {warning}" for warning in result.warnings]
    empty_message = "There are no agents/*.md here. `bot0 new NAME` writes one."
    terminal.print_result(results, as_json, terminal.join_lines(lines) or empty_message)
    if errors := [result.error for result in results if result.error]:
        are_errors_visible = sys.stdout.isatty() and not as_json
        raise Bot0Error(
            f"{format_count(len(errors), 'file')} will not load." if are_errors_visible else errors[0]
        )


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The agent's name.")],
    kind: Annotated[
        Literal["manual", "schedule", "watch", "webhook", "feed", "page"],
        typer.Option("--type", help="Its source."),
    ] = "manual",
    as_json: JsonOption = False,
) -> None:
    """Write a commented starter to agents/NAME.md."""
    path = file_triggers.create_starter_file(name, kind)
    message = f"Wrote {path}. Edit it, and try it with `bot0 run {name}`."
    terminal.print_result({"file": str(path)}, as_json, message)


@app.command()
def export(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Default: every trigger that has no file.", autocompletion=terminal.complete_trigger_name
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write triggers to agents/NAME.md, each with any script beside it.

    The file then defines the same trigger, which keeps its state, history, secret and hook URL. No file is
    overwritten, and no secret is written.
    """
    results = trigger_export.export_triggers(get_principal(context), names or [])
    lines = [_describe_export(result) for result in results if not result.error]
    if lines or as_json or not results:
        empty_message = "There is no trigger without a file."
        terminal.print_result(results, as_json, terminal.join_lines(lines) or empty_message)
    if not as_json:
        terminal.print_warnings([warning for result in results for warning in result.warnings])
    if errors := [result.error for result in results if result.error]:
        terminal.print_warnings(errors[:-1])
        raise Bot0Error(errors[-1])


def _describe_export(result: ExportResult) -> str:
    if not result.written:
        return f"{result.file} already defines {result.name}."
    return f"Wrote {' and '.join(reversed(result.written))}. From now on, change {result.name} there."
