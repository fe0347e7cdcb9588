"""Assembles the commands, and reports an error as one line with an exit code."""

import gc
import logging
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bot0_dagster.cli import terminal
from bot0_dagster.cli.parsing import StrictGroup
from bot0_dagster.common.text import collapse_whitespace, truncate_start
from bot0_dagster.db import database
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import Principal

# The commands that each module of this package defines, in the order of `--help`.
COMMANDS_BY_MODULE = {
    "up": ("up", "daemon", "gateway", "console"),
    "agents": ("run", "validate", "new", "export"),
    "deploy": ("deploy", "webhook", "rotate", "edit", "dry-run"),
    "detectors": ("detect", "login"),
    "trigger_list": ("list",),
    "triggers": ("get", "why", "pause", "resume", "reset-state", "delete", "poll"),
    "events": ("events", "images", "logs", "replay", "cancel"),
    "simulation": ("test",),
    "undo": ("undo",),
    "approvals": ("approvals", "approve", "deny"),
    "notes": ("notes",),
    "chat": ("chat", "mcp"),
    "native": ("native",),
    "users": ("users", "tokens"),
    "backups": ("backup", "restore"),
    "service": ("service",),
    "system": ("next", "network", "doctor"),
}
# The commands that store a path or use a stored one. The others do not update the recorded workspace.
_WORKSPACE_COMMANDS = (
    *("deploy", "webhook", "native", "edit", "poll", "run", "test"),
    *("approve", "undo", "chat", "mcp", "dry-run", "export"),
)
# The commands that may run a detection script, which needs the Composio proxy even without `bot0 up`.
_SCRIPT_COMMANDS = ("deploy", "edit", "dry-run", "poll", "run", "approve", "chat", "mcp", "notes")


class _LazyGroup(StrictGroup):
    """Imports only the module of the invoked command, which shortens the start-up."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in COMMANDS_BY_MODULE.values() for name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        module_names = [module_name for module_name, names in COMMANDS_BY_MODULE.items() if cmd_name in names]
        # For an unknown name, Typer needs every command in order to suggest one.
        for module_name in module_names or COMMANDS_BY_MODULE:
            self.commands.update(load_group(module_name).commands)
        return super().get_command(ctx, cmd_name)


app = typer.Typer(cls=_LazyGroup, rich_markup_mode=None, pretty_exceptions_enable=False)


@cache
def load_group(module_name: str) -> TyperGroup:
    """Import a module of this package, and return its commands."""
    # As in `__main__`: imports create no garbage, so a collection would only cost time.
    gc.disable()
    parent = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
    parent.add_typer(import_module(f"{__package__}.{module_name}").app)
    gc.freeze()
    gc.enable()
    return typer.main.get_group(parent)


@app.callback(invoke_without_command=True)
def apply_global_options(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Act as this user. Default: the operator.")
    ] = None,
) -> None:
    """Wakes an AI agent when something changes."""
    if show_version or not context.invoked_subcommand:
        typer.echo(f"bot0 {version('bot0-dagster')}" if show_version else context.get_help())
        raise typer.Exit
    if context.invoked_subcommand in _WORKSPACE_COMMANDS and "--help" not in sys.argv:
        from bot0_dagster.services.relocation import detect_renamed_workspace

        detect_renamed_workspace()
    if user:
        from bot0_dagster.services.users import find_user_id

        context.obj = Principal(find_user_id(user))
        context.with_resource(database.confine(context.obj))
    if context.invoked_subcommand in _SCRIPT_COMMANDS:
        from bot0_dagster.web.server import serve_temporary_proxy

        context.with_resource(serve_temporary_proxy())


def main() -> None:
    logging.lastResort = terminal.LogHandler(logging.WARNING)
    # The pool logs each failed connection attempt, which would repeat the final error.
    logging.getLogger("psycopg").setLevel(logging.CRITICAL)
    try:
        sys.exit(app(prog_name="bot0", standalone_mode=False))
    except Bot0Error as error:
        _print_error(error)
    except OSError as error:
        terminal.print_stderr(f"Error: {error}")
    except typer.Abort:
        terminal.print_stderr("Nothing was changed.")
    except typer.TyperException as error:
        terminal.print_stderr(f"Error: {collapse_whitespace(error.format_message())}")
        sys.exit(error.exit_code)
    sys.exit(1)


def _print_error(error: Bot0Error) -> None:
    from bot0_dagster.services.dry_runs import DetectionFailedError

    if isinstance(error, DetectionFailedError) and "\n" in error.log and sys.stderr.isatty():
        terminal.print_stderr(terminal.indent_untrusted(truncate_start(error.log, 2000)))
    terminal.print_stderr(f"Error: {collapse_whitespace(str(error))}")
