"""`bot0 detect` and `bot0 login`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bot0_dagster.cli.options import build_command_class, parse_options
from bot0_dagster.cli.terminal import print_stdout
from bot0_dagster.common import durations, exact_json, limits
from bot0_dagster.common.text import read_user_file, redact_secrets
from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.hosts import Origin
from bot0_dagster.models.options import Declaration, merge_fields
from bot0_dagster.models.state import EMPTY_STATE, State
from bot0_dagster.sources import registry
from bot0_dagster.sources.polling.browser.options import require_extra
from bot0_dagster.sources.polling.browser.render_request import BROWSER_SETTINGS
from bot0_dagster.sources.polling.options import DetectorSource
from bot0_dagster.sources.polling.page.options import BrowserSource
from bot0_dagster.sources.polling.poll_context import PollContext
from bot0_dagster.sources.polling.poll_failures import describe_error

app = typer.Typer()


def _get_detector_classes() -> dict[str, type[DetectorSource]]:
    return {cls.kind: cls for cls in registry.list_source_classes() if issubclass(cls, DetectorSource)}


def _list_detector_declarations() -> list[Declaration]:
    """Return the detectors' own options. Each primary option is a positional argument instead."""
    return [
        declaration
        for cls in _get_detector_classes().values()
        for declaration in cls.get_declarations().values()
        if declaration.parent and declaration.name != cls.primary_option
    ]


@app.command("detect", cls=build_command_class(_list_detector_declarations))
def run_detector(
    context: typer.Context,
    kind: Annotated[str, Argument(help="A detector, such as feed or page.")],
    url: Annotated[
        list[str] | None, Argument(help="What to poll. For visual, also a file or screen.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="FILE", help="The last state. Default: none.")] = None,
    browser: Annotated[bool, Option("--browser", help="Render the page in Chromium first.")] = False,
    timeout: Annotated[str, Option(metavar="TIME", help="From 1ms to 1h.")] = "30s",
) -> None:
    """Run a detector as an ordinary detection script. It stores nothing."""
    if not 0.001 <= (timeout_seconds := durations.parse_duration(timeout, default_unit="s")) <= 3600:
        raise Bot0Error(f"--timeout must be from 1ms to 1h, not {timeout!r}.")
    source = _parse_source(context, _select_detector_class(kind, browser), url or [], timeout_seconds)
    last_state = (
        State.parse(read_user_file(state, 2 * limits.STATE_BYTES), str(state)) if state else EMPTY_STATE
    )
    secrets = source.read_secrets()
    os.environ.update(source.build_environment() | secrets | get_settings().get_variables(BROWSER_SETTINGS))

    def exit_on_timeout(*_: object) -> None:
        raise SystemExit(f"Error: It timed out after {timeout_seconds:g} s.")

    signal.signal(signal.SIGALRM, exit_on_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout_seconds)
    try:
        output = PollContext(source, exact_json.loads(last_state.text)).run_detector()
    except Exception as error:
        raise Bot0Error(redact_secrets(describe_error(error), secrets.values())) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    print_stdout(redact_secrets(output, secrets.values()))


@app.command("login")
def save_login(
    url: Annotated[str, Argument(help="The page to log in at.")],
    file: Annotated[Path, Argument(help="Where to save the login, for --login.")],
) -> None:
    """Open a browser for you to log in, and save its cookies and storage."""
    require_extra("browser", "playwright")
    from bot0_dagster.sources.polling.browser import chromium

    Origin.from_url(url)
    os.environ.update(get_settings().get_variables(BROWSER_SETTINGS))
    chromium.save_login(url, file, lambda: input("Log in there, and then press Enter here. "))
    print_stdout(f"Saved {file}. It opens your account, so keep it out of git and of any agent's paths.")


def _select_detector_class(kind: str, use_browser: bool) -> type[DetectorSource]:
    classes = _get_detector_classes()
    if not (source_class := classes.get(kind.lower())):
        raise Bot0Error(f"{kind!r} is not a detector. Give one of {', '.join(classes)}.")
    if use_browser and not issubclass(BrowserSource, source_class):
        raise Bot0Error(f"--browser is for page, not for {source_class.kind}.")
    return BrowserSource if use_browser else source_class


def _parse_source(
    context: typer.Context, source_class: type[DetectorSource], targets: list[str], timeout_seconds: float
) -> DetectorSource:
    primary = source_class.get_declarations().get(source_class.primary_option)
    max_count = len(targets) if primary and primary.is_repeatable else int(bool(primary))
    if len(targets) > max_count:
        raise Bot0Error(f"Unexpected {targets[max_count]!r}. Put a value that has spaces in quotes.")
    if primary and not targets:
        raise Bot0Error(f"The {source_class.kind} detector needs {primary.metavar}.")
    with parse_options(context, source_class) as fields:
        target_fields = (
            primary.parse_input(targets if primary.is_repeatable else targets[0]) if primary else {}
        )
        # Every polled source has a schedule, which this command does not use.
        polling_fields = {"cron_expression": "* * * * *", "timeout_seconds": timeout_seconds}
        # `from_fields` would reject a literal secret in a header, which is harmless when nothing is stored.
        return source_class.from_values(
            source_class.select_values(merge_fields(fields, target_fields, polling_fields))
        )
