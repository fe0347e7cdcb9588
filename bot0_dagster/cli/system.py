"""`next`, `network` and `doctor`."""

from datetime import datetime
from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    format_time,
    join_lines,
    print_json,
    print_stdout,
    print_table,
    show_spinner,
)
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.cron import list_upcoming_slots
from bot0_dagster.services import daemons, doctor

app = typer.Typer()


@app.command("next")
def next_command(
    cron: Annotated[str, typer.Argument(help="A cron expression, in quotes.")],
    timezone: Annotated[str | None, typer.Option(metavar="TZ", help="Default: this machine's.")] = None,
    after: Annotated[str | None, typer.Option(metavar="ISO", help="Default: now.")] = None,
    number: Annotated[int, typer.Option("-n", min=1, max=10_000, metavar="N", help="How many.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Show when a cron expression is next due."""
    try:
        start = datetime.fromisoformat(after) if after else None
    except ValueError:
        raise Bot0Error(f"--after must be an ISO time, such as 2027-03-14T09:00Z, not {after!r}.") from None
    times = list_upcoming_slots(cron, timezone, start, number)
    if as_json:
        return print_json(times)
    print_stdout(join_lines(f"{time:%a} {time.isoformat()}" for time in times))


@app.command("network")
def network_command(as_json: JsonOption = False) -> None:
    """List the daemons."""
    found = daemons.list_daemons()
    if as_json:
        return print_json(found)
    print_table(
        ["NAME", "ALIAS", "ROLE", "STATUS", "TRIGGERS", "HEARTBEAT", "ID"],
        (
            [
                daemon.name + (" (this one)" if daemon.local else ""),
                daemon.alias or "-",
                daemon.role,
                ("online" if daemon.ticking else "not ticked") if daemon.online else "offline",
                daemon.triggers,
                format_time(daemon.last_heartbeat_at) if daemon.last_heartbeat_at else "-",
                daemon.id,
            ]
            for daemon in found
        ),
    )


@app.command("doctor")
def doctor_command(
    context: typer.Context,
    model: Annotated[bool, typer.Option("--model", help="Ask the model one short question.")] = False,
    notify: Annotated[bool, typer.Option("--notify", help="Send each target a message.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the database, the daemon, the model and the notification targets."""
    with show_spinner("Checking"):
        checks = list(doctor.run_checks(get_principal(context), call_model=model, send_notification=notify))
    if as_json:
        print_json(checks)
    else:
        print_stdout(join_lines(f"{check.status:<8} {check.name:<10} {check.detail}" for check in checks))
    if failed := [check for check in checks if check.status == "failed"]:
        raise Bot0Error(failed[0].detail)
