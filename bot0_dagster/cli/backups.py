"""`backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, print_result, show_spinner
from bot0_dagster.services import backups

app = typer.Typer()

File = Annotated[Path, typer.Argument(dir_okay=False, help="A zip file.")]


@app.command()
def backup(context: typer.Context, file: File, as_json: JsonOption = False) -> None:
    """Save every trigger, with its state and history. `bot0 up` can go on meanwhile."""
    with show_spinner("Saving"):
        backups.create_backup(get_principal(context), file)
    print_result({"file": str(file)}, as_json, f"Saved {file}. It holds payloads and the hooks' secrets.")


@app.command()
def restore(context: typer.Context, file: File, as_json: JsonOption = False) -> None:
    """Load a backup into a home or database that has no triggers."""
    with show_spinner("Restoring"):
        backups.restore_backup(get_principal(context), file)
    print_result(
        {"file": str(file)},
        as_json,
        f"Restored {file}. Start `bot0 up` in its workspace, or in a copy of it.",
    )
