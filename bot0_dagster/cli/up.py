"""The commands `up`, `daemon`, `gateway` and `console`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from bot0_dagster.cli.events import format_attempt
from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import JsonOption, indent_untrusted, join_lines, print_result, print_stdout
from bot0_dagster.common import exact_json
from bot0_dagster.common.text import truncate_end
from bot0_dagster.config import LOOPBACK, get_settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.daemon import DaemonRole
from bot0_dagster.models.principal import Principal
from bot0_dagster.runtime import demo
from bot0_dagster.services import daemons, users
from bot0_dagster.services.activity import ActivityFeed
from bot0_dagster.web import server

if TYPE_CHECKING:
    from bot0_dagster.runtime.supervisor import LogFunction

app = typer.Typer()

_MAX_ATTEMPT_CHARS = 2000

AddressOption = Annotated[
    str | None,
    typer.Option(metavar="HOST[:PORT]", help="Where other machines reach this one. Default: BOT0_ADDRESS."),
]
AliasOption = Annotated[str | None, typer.Option(metavar="NAME", help="Another name for this daemon.")]
BackupOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The daemon that takes over from this one.")
]
JsonLogsOption = Annotated[bool, typer.Option("--json", help="Log JSON lines, including each process's log.")]


@app.command("up")
def run_up(
    context: typer.Context,
    with_demo: Annotated[bool, typer.Option("--demo", help="Also watch this directory's files.")] = False,
    no_ui: Annotated[bool, typer.Option("--no-ui", help="Do not run Dagster's webserver.")] = False,
    address: AddressOption = None,
    alias: AliasOption = None,
    backup: BackupOption = None,
    as_json: JsonLogsOption = False,
) -> None:
    """Run everything in the foreground, with the current directory as the workspace."""

    def prepare_daemon() -> None:
        daemons.configure_local_daemon("agent", alias, backup)
        if with_demo:
            demo.install_demo()

    banner = _build_banner(get_principal(context), not as_json, with_ui=not no_ui, with_demo=with_demo)
    _run_supervisor(prepare_daemon, banner, address, may_lead=True, with_ui=not no_ui, as_json=as_json)


@app.command("daemon")
def run_daemon(
    context: typer.Context,
    address: AddressOption = None,
    role: Annotated[
        DaemonRole | None,
        typer.Option(metavar="agent|daily-driver", case_sensitive=False, help="An agent is always on."),
    ] = None,
    alias: AliasOption = None,
    backup: BackupOption = None,
    as_json: JsonLogsOption = False,
) -> None:
    """Join this machine to the `bot0 up` that uses the database in BOT0_DATABASE_URL."""
    if not get_settings().database_url:
        raise Bot0Error("Set BOT0_DATABASE_URL to the database that `bot0 up` uses.")

    def prepare_daemon() -> None:
        daemons.configure_local_daemon(role, alias, backup)

    banner = _build_banner(get_principal(context), not as_json, with_ui=False, with_demo=False)
    _run_supervisor(prepare_daemon, banner, address, may_lead=False, with_ui=False, as_json=as_json)


@app.command("gateway")
def run_gateway(context: typer.Context) -> None:
    """Run only the gateway, beside your own `dagster dev`."""
    urls = _list_gateway_urls(get_principal(context), with_login=True)
    _log_text(join_lines(["Starting the gateway. Ctrl-C stops it.", *urls]))
    server.serve_gateway()


@app.command("console")
def print_login_url(context: typer.Context, as_json: JsonOption = False) -> None:
    """Print a link that logs you in to the console and to Dagster's UI. It works for a day."""
    url = users.build_login_url(get_principal(context))
    print_result({"url": url}, as_json, url)


def _run_supervisor(
    prepare_daemon: Callable[[], None],
    banner: Iterator[str],
    address: str | None,
    *,
    may_lead: bool,
    with_ui: bool,
    as_json: bool,
) -> None:
    """`banner` is consumed only once every process is ready."""
    # No other command needs these modules, which are slow to import.
    from bot0_dagster.runtime.supervisor import Supervisor, SupervisorOptions

    log = _log_json if as_json else _log_text
    options = SupervisorOptions(address=address, may_lead=may_lead, with_ui=with_ui, relays_logs=as_json)
    supervisor = Supervisor(log, options)
    log("Starting…")
    with supervisor.open_home():
        activity = ActivityFeed()
        prepare_daemon()
        if supervisor.wait_until_ready():
            log(join_lines(banner))
            supervisor.supervise_until_signal(lambda: _log_activity(activity, log))


def _build_banner(principal: Principal, with_login: bool, *, with_ui: bool, with_demo: bool) -> Iterator[str]:
    """JSON logs get no login link, since they are collected for people who may not log in."""
    settings = get_settings()
    yield "bot0 is up. Ctrl-C stops it."
    if with_ui:
        yield f"  Dagster    http://{LOOPBACK}:{settings.ui_port}"
    yield from _list_gateway_urls(principal, with_login)
    yield f"  Workspace  {settings.workspace}"
    yield f"  Home       {settings.home}"
    yield f"  Database   {'from BOT0_DATABASE_URL' if settings.database_url else 'embedded, in the home'}"
    if with_demo:
        program = sys.argv[0] if sys.argv[0].endswith("bot0") else "bot0"
        yield f"The demo polls this directory each minute, or at once with `{program} poll demo`. Add a file."


def _list_gateway_urls(principal: Principal, with_login: bool) -> Iterator[str]:
    settings = get_settings()
    if with_login:
        yield f"  Console    {users.build_login_url(principal)}"
    yield f"  Gateway    {settings.build_local_url(settings.port)}"
    if settings.hooks_port:
        yield f"  Hooks only {settings.build_local_url(settings.hooks_port)}"


def _log_activity(activity: ActivityFeed, log: LogFunction) -> None:
    for attempt in activity.fetch_new_attempts():
        log(
            join_lines(truncate_end(format_attempt(attempt), _MAX_ATTEMPT_CHARS).split("\n")),
            source="session",
            trigger_name=attempt.trigger_name,
            event_id=attempt.event_id,
            status=attempt.status,
            cost_usd=attempt.cost_usd,
        )
    for alert in activity.fetch_new_alerts():
        log(join_lines([alert.title, indent_untrusted(alert.body)]), source="alert")


def _log_text(message: str, /, **_fields: object) -> None:
    # A closed terminal or pipe must not stop the processing of events.
    with suppress(OSError):
        print_stdout(message)


def _log_json(message: str, /, **fields: object) -> None:
    record = {"time": datetime.now(UTC), "source": "bot0", "message": message} | fields
    _log_text(exact_json.dumps_strict(record))
