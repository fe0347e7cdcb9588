"""The command `undo`."""

from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    EventIdArgument,
    JsonOption,
    YesOption,
    join_lines,
    print_json,
    print_stderr,
    print_stdout,
    require_confirmation,
)
from bot0_dagster.common.text import format_count
from bot0_dagster.errors import Bot0Error
from bot0_dagster.services import undo

app = typer.Typer()


@app.command("undo")
def undo_event(
    context: typer.Context,
    event: EventIdArgument,
    force: Annotated[
        bool, typer.Option("--force", help="Also restore files that have changed since.")
    ] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Restore the files that an event's agent overwrote, appended to, moved, deleted or created."""
    principal = get_principal(context)
    plan = undo.plan_event_undo(principal, event, force)
    skipped_count = sum(step.is_skipped for step in plan.steps)
    undone_count = len(plan.steps) - skipped_count
    print_plan = print_stderr if as_json else print_stdout
    print_plan(
        join_lines(step.describe_plan() for step in plan.steps) or f"Event {event} has nothing to undo."
    )
    if undone_count:
        require_confirmation(f"Undo {format_count(undone_count, 'change')}?", yes)
        undo.apply_undo(undo.plan_event_undo(principal, event, force), shown_digest=plan.digest)
    if as_json:
        print_json(plan.build_report(is_applied=bool(undone_count)))
    elif undone_count:
        print_stdout(f"Undid {format_count(undone_count, 'change')}.")
    if skipped_count:
        hint = "" if force else " --force restores a file over its later changes, which are then lost."
        raise Bot0Error(f"Skipped {format_count(skipped_count, 'change')}.{hint}")
