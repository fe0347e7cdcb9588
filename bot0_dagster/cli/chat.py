"""`chat` and `mcp`: the commands through which a model builds triggers."""

import asyncio
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from bot0_dagster.cli import approvals, terminal
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import Principal

app = typer.Typer()


@app.command()
def chat(
    context: typer.Context,
    message: Annotated[str | None, typer.Argument(help="What you want, in a sentence.")] = None,
) -> None:
    """Have an agent build or fix triggers. An empty line ends the chat."""
    run_chat(get_principal(context), message)


def run_chat(principal: Principal, first_message: str | None) -> None:
    """Send `first_message`, and then each line of stdin."""
    from bot0_dagster.services.chat import Chat  # Slow to import.

    decide = approvals.prompt_for_decision if terminal.is_interactive() else None
    conversation = Chat(principal, terminal.write_output, decide)
    for line in _read_messages(first_message):
        result = conversation.send_message(line)
        terminal.print_stdout("")
        if result.status != "completed":
            error = result.error or f"The run was {result.status}."
            if not terminal.is_interactive():
                raise Bot0Error(error)
            terminal.print_stderr(f"Error: {error}")


@app.command()
def mcp(context: typer.Context) -> None:
    """Serve the trigger tool to an MCP client, over stdio."""
    from bot0_dagster.mcp.server import serve_stdio  # Slow to import.

    asyncio.run(serve_stdio(get_principal(context)))


def _read_messages(first_message: str | None) -> Iterator[str]:
    if first_message:
        yield first_message
    while True:
        if terminal.is_interactive():
            typer.echo("> ", nl=False, err=True)
        if not (line := sys.stdin.readline().strip()):
            return
        yield line
