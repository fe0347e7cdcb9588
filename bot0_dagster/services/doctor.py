"""The checks of `bot0 doctor`."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bot0_dagster.agent import circuit_breaker
from bot0_dagster.agent.sandbox import shell_sandbox
from bot0_dagster.agent_files import discovery
from bot0_dagster.common.text import format_count
from bot0_dagster.config import get_settings, read_supervisor_info
from bot0_dagster.db import database, events, load_errors, outbox, triggers
from bot0_dagster.errors import Bot0Error, DatabaseUnavailableError, NoModelError, ResponseError
from bot0_dagster.models import agent_file
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.providers import choose_model
from bot0_dagster.notifications import sender
from bot0_dagster.services import file_triggers, health
from bot0_dagster.services.users import require_operator
from bot0_dagster.system import sandbox

CheckStatus = Literal["ok", "warning", "failed"]

_MAX_NAMES = 10
_GATEWAY_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Check:
    name: str
    status: CheckStatus
    detail: str


def run_checks(
    principal: Principal, *, call_model: bool = False, send_notification: bool = False
) -> Iterator[Check]:
    """Yield each result. `call_model` spends tokens, and `send_notification` sends a real message."""
    if principal.user_id:
        require_operator(principal)
    yield Check("home", "ok", str(get_settings().home))
    yield Check("workspace", "ok", str(get_settings().workspace))
    yield from (Check("settings", "warning", rejection.describe()) for rejection in get_settings().rejections)
    try:
        kind = "from BOT0_DATABASE_URL" if get_settings().database_url else "embedded"
        yield Check("database", "ok", f"Postgres {database.get_server_version()}, {kind}")
    except Bot0Error as error:
        yield Check("database", "failed", str(error))
    else:
        yield from _check_daemon()
        yield from _check_backlog(principal)
    yield from (
        Check("agents", "warning", file.error) for file in file_triggers.validate_files() if file.error
    )
    yield _check_model(call_model)
    yield from _check_notification_targets(send_notification)
    if mechanism := sandbox.get_mechanism():
        yield Check("sandbox", "ok", f"{mechanism} hides the home and .env from scripts")
    else:
        yield Check("sandbox", "warning", "This system cannot hide the home and .env from scripts.")
    if not shell_sandbox.is_available():
        yield Check(
            "sandbox", "warning", "This system cannot confine an agent's bash, so each use asks first."
        )
    if not (shutil.which("node") and shutil.which("npx")):
        yield Check("node", "warning", "JavaScript and TypeScript scripts need Node.js on PATH.")


def _check_daemon() -> Iterator[Check]:
    problems = {problem.code: problem for problem in health.list_problems()}
    # Only the gateway knows its intake, and its environment may lack a secret that this command's has.
    problems |= {
        problem.code: problem for problem in _fetch_gateway_problems() if problem.code not in problems
    }
    if not problems:
        yield Check("daemon", "ok", "running, and events flow")
    for problem in problems.values():
        names = ", ".join(problem.trigger_names[:_MAX_NAMES])
        if len(problem.trigger_names) > _MAX_NAMES:
            names += f" and {len(problem.trigger_names) - _MAX_NAMES:,} more"
        # The other commands work without a daemon, so a stopped one is only a warning.
        status: CheckStatus = "failed" if problem.is_fatal and problem.code != "daemon" else "warning"
        yield Check("daemon", status, f"{problem.message} Affected: {names}." if names else problem.message)


def _fetch_gateway_problems() -> list[health.Problem]:
    if not ((up := read_supervisor_info(get_settings().home)) and up.ready):
        return []
    import requests

    try:
        with requests.Session() as session:
            session.trust_env = False
            report = session.get(f"{up.gateway_url}/healthz", timeout=_GATEWAY_TIMEOUT_SECONDS).json()
    except requests.RequestException:
        return [health.Problem("gateway", f"The gateway at {up.gateway_url} does not respond.", True)]
    return [health.Problem(problem["code"], problem["message"]) for problem in report.get("problems", [])]


def _check_backlog(principal: Principal) -> Iterator[Check]:
    summaries = triggers.list_trigger_summaries(principal)
    names = {trigger.name for trigger in summaries}
    for path in discovery.list_agent_files(get_settings().workspace):
        if agent_file.normalize_name(path.stem) not in names and (cause := load_errors.get_load_error(path)):
            yield Check("agents", "warning", f"{path.name} is not loaded: {cause}")
    for trigger in summaries:
        if trigger.status == "error_paused":
            yield Check("triggers", "warning", f"{trigger.name} is paused: {trigger.last_error}")
    for group in events.count_backlog(principal):
        reason = f" ({group.reason})" if group.reason else ""
        yield Check("events", "warning", f"{format_count(group.total, 'event')} {group.status}{reason}")
    if (unsent := outbox.count_unsent(principal)).total:
        yield Check(
            "outbox",
            "warning",
            f"{format_count(unsent.total, 'notification')} unsent. {unsent.error or ''}",
        )


def _check_model(call: bool) -> Check:
    try:
        choice = choose_model(None, get_settings())
    except NoModelError as error:
        return Check("model", "failed" if call else "warning", str(error))
    if not call:
        with suppress(DatabaseUnavailableError):
            if outage := circuit_breaker.get_outage_reason(choice):
                return Check("model", "warning", outage)
        return Check("model", "ok", f"{choice} (--model tries it)")
    from bot0_dagster.agent.llm import model_client

    try:
        asyncio.run(model_client.check_model(choice))
    except ResponseError as error:
        return Check("model", "failed", str(error))
    return Check("model", "ok", f"{choice} answered")


def _check_notification_targets(send: bool) -> Iterator[Check]:
    urls = get_settings().notify_urls
    if not urls:
        yield Check("notify", "failed" if send else "warning", sender.NO_TARGET_WARNING)
    for number, url in enumerate(urls, 1):
        cause = (
            sender.send_notification(url, "bot0 doctor", "Notifications work.")
            if send
            else sender.validate_url(url)
        )
        success = "took a message" if send else "is valid (--notify tries it)"
        yield Check(
            "notify", "failed" if cause else "ok", f"{sender.describe_target(number, url)} {cause or success}"
        )
