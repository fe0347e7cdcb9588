"""The command `notes`."""

from typing import Annotated

import typer

from bot0_dagster.cli import chat
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, Lines, indent_untrusted, join_lines, print_result
from bot0_dagster.services import notes

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="notes")

NoteIdArgument = Annotated[
    str, typer.Argument(metavar="ID", help="The note's id, or its first eight characters.")
]


@commands.callback(invoke_without_command=True)
def list_notes(
    context: typer.Context,
    trigger: Annotated[str | None, typer.Option(metavar="NAME", help="Only this trigger's notes.")] = None,
    include_closed: Annotated[
        bool, typer.Option("--all", help="Include dismissed and resolved notes.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the open improvement notes."""
    if not context.invoked_subcommand:
        matches = notes.list_notes(get_principal(context), trigger, include_closed)
        print_result(matches, as_json, join_lines(map(_format_note, matches)) or "No open notes.")


@commands.command("fix")
def fix_note(context: typer.Context, note_id: NoteIdArgument) -> None:
    """Start `bot0 chat` on a note."""
    from bot0_dagster.services.chat import build_note_prompt

    principal = get_principal(context)
    chat.run_chat(principal, build_note_prompt(principal, note_id))


@commands.command("dismiss")
def dismiss_note(context: typer.Context, note_id: NoteIdArgument, as_json: JsonOption = False) -> None:
    """Close a note that needs no action."""
    note = notes.close_note(get_principal(context), note_id, "dismissed")
    print_result(note, as_json, _format_note(note))


@commands.command("resolve")
def resolve_note(context: typer.Context, note_id: NoteIdArgument, as_json: JsonOption = False) -> None:
    """Close a note whose problem is fixed."""
    note = notes.close_note(get_principal(context), note_id, "resolved")
    print_result(note, as_json, _format_note(note))


def _format_note(note: notes.TriggerNote) -> Lines:
    heading = f"{note.id[:8]}  {note.trigger}  {note.phase}  {note.status}  by {note.author}"
    return join_lines([heading, *map(indent_untrusted, (note.error, note.diagnosis, note.suggestedFix))])
