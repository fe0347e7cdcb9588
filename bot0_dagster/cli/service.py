"""The commands `service install` and `service uninstall`."""

import os
import sys
from typing import Annotated

import typer

from bot0_dagster.cli.terminal import print_stdout, print_warnings
from bot0_dagster.config import PRIVATE_VARIABLES, get_settings, read_supervisor_info
from bot0_dagster.errors import Bot0Error
from bot0_dagster.runtime import login_service

app = typer.Typer()
commands = typer.Typer(help="Keep bot0 running from login, through systemd or launchd.", no_args_is_help=True)
app.add_typer(commands, name="service")


@commands.command("install")
def install_service(
    as_daemon: Annotated[bool, typer.Option("--daemon", help="Run `bot0 daemon`, not `bot0 up`.")] = False,
    no_ui: Annotated[bool, typer.Option("--no-ui", help="Do not run Dagster's webserver.")] = False,
) -> None:
    """Run `bot0 up` in this directory, now and from each login."""
    settings = get_settings()
    if (supervisor := read_supervisor_info(settings.home)) and not login_service.get_service_path().exists():
        raise Bot0Error(f"bot0 is already up as process {supervisor.pid}. Stop it first.")
    exported_names = {name for name in os.environ if name.startswith("BOT0_") or name in PRIVATE_VARIABLES}
    if missing_names := sorted(exported_names - settings.dotenv.keys() - {"BOT0_HOME"}):
        print_warnings(
            [f"The service will not see {', '.join(missing_names)}. Set them in {settings.env_file}."]
        )
    path = login_service.install_service(["daemon"] if as_daemon else ["up", *["--no-ui"] * no_ui])
    print_stdout(f"Started bot0 in {settings.workspace}, from {path}.")
    if sys.platform == "linux":
        print_stdout(
            "`journalctl --user -u bot0` has its output. `loginctl enable-linger` keeps it up after logout."
        )


@commands.command("uninstall")
def uninstall_service() -> None:
    """Stop the service and remove it. Triggers and data stay."""
    print_stdout(f"Stopped bot0, and removed {login_service.uninstall_service()}.")
