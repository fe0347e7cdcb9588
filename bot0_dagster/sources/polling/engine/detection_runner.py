"""Runs a polled source's program once on a given state, and parses its output. It stores nothing."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from uuid import UUID

from bot0_dagster.common.text import collapse_whitespace, redact_secrets, to_storable, truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.db import daemons
from bot0_dagster.db.poll_tokens import PollScope, ProxyUsage
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.poll import PollFailure, SandboxPolicy
from bot0_dagster.models.state import State
from bot0_dagster.models.trigger import Definition
from bot0_dagster.sources.polling.engine import output_parser, proxy_access
from bot0_dagster.sources.polling.environment import get_inherited_environment, list_proxy_passwords
from bot0_dagster.sources.polling.options import PolledSource
from bot0_dagster.sources.polling.poll_failures import build_failure
from bot0_dagster.sources.polling.poll_request import PollRequest, ProgramResult
from bot0_dagster.system.subprocesses import format_log_tail

_MAX_MESSAGE_CHARS = 500
# Covers the start of the process, which does not count towards its timeout.
_TOKEN_MARGIN_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class DetectionResult:
    """The result of one run. With a `failure`, it has no events and no state."""

    events: list[NewEvent] = field(default_factory=list)
    # None keeps the previous state.
    state: State | None = None
    failure: PollFailure | None = None
    log: str = ""
    duration_ms: int = 0
    warnings: str = ""
    filtered_count: int = 0


def get_working_directory(definition: Definition) -> Path:
    """Return the trigger's `cwd`. A dry run of another daemon's trigger falls back to this workspace."""
    directory = Path(definition.cwd)
    is_usable = directory.is_dir() or definition.target_daemon_id == daemons.get_local_daemon().id
    return directory if is_usable else get_settings().workspace


def get_max_duration(definition: Definition) -> float:
    """Return the upper bound in seconds on the next `run_detection`, including any build."""
    source = definition.get_source(PolledSource)
    return source.timeout_seconds + source.get_build_timeout(get_working_directory(definition))


def run_detection(
    definition: Definition,
    user_id: UUID,
    state_text: str,
    *,
    sandbox_policy: SandboxPolicy,
    scheduled_at: datetime | None = None,
    is_dry_run: bool = False,
) -> DetectionResult:
    source = definition.get_source(PolledSource)
    inherited_env = get_inherited_environment()
    request = PollRequest(
        state_text=state_text,
        cwd=get_working_directory(definition),
        inherited_env=inherited_env,
        poll_env={"BOT0_SCHEDULED_AT": scheduled_at.isoformat()} if scheduled_at else {},
        secret_values=list_proxy_passwords(inherited_env),
        sandbox_policy=sandbox_policy,
    )
    if (tools := source.list_composio_tools()) is None:
        result = _run_program(source, request)
    else:
        scope = PollScope(named_tools=tools, is_dry_run=is_dry_run)
        lifetime_seconds = get_max_duration(definition) + _TOKEN_MARGIN_SECONDS
        with proxy_access.grant_proxy_access(user_id, scope, lifetime_seconds) as grant:
            result = _run_program(source, replace(request, poll_env=request.poll_env | grant.env))
        result = _apply_proxy_usage(result, grant.usage)
    failure = result.failure
    if failure and not source.runs_user_code and failure.error_class in ("script_bug", "invalid_output"):
        return replace(result, failure=replace(failure, error_class="source"))
    return result


def _run_program(source: PolledSource, request: PollRequest) -> DetectionResult:
    started = time.monotonic()
    try:
        secrets = source.read_secrets()
        request = replace(
            request,
            poll_env=request.poll_env | source.build_environment() | secrets,
            secret_values=[*secrets.values(), *request.secret_values],
        )
        output = source.run_program(request)
    except Bot0Error as error:
        output = ProgramResult(failure=build_failure(error, fallback="script_bug"))
    except OSError as error:
        message = f"Cannot run {source.program_name}: {error.strerror}: {error.filename}"
        output = ProgramResult(failure=PollFailure(error_class="script_bug", message=message))
    duration_ms = round((time.monotonic() - started) * 1000)
    return replace(_parse_result(output, request.secret_values), duration_ms=duration_ms)


def _parse_result(output: ProgramResult, secrets: list[str]) -> DetectionResult:
    stderr, failure = format_log_tail(output.stderr, secrets), output.failure
    if not failure:
        try:
            parsed = output_parser.parse_output(output.stdout, secrets)
        except Bot0Error as error:
            failure = PollFailure(error_class="invalid_output", message=str(error), exit_code=0)
        else:
            return DetectionResult(
                events=parsed.events,
                state=parsed.state,
                log=_join_logs(format_log_tail(parsed.stray_output, secrets), stderr),
                warnings=parsed.warnings,
                filtered_count=output.filtered_count,
            )
    log = _join_logs(format_log_tail(output.stdout, secrets), stderr)
    return DetectionResult(failure=_sanitize_failure(failure, secrets), log=log)


def _apply_proxy_usage(result: DetectionResult, usage: ProxyUsage) -> DetectionResult:
    log = _join_logs(result.log, *(f"Proxy: {message}" for message in (*usage.refusals, *usage.failures)))
    # A script that ignores the status of its calls would report an outage as a quiet poll.
    if usage.last_failure and not (usage.success_count or result.events):
        failure = _sanitize_failure(replace(usage.last_failure, exit_code=0), [])
        return DetectionResult(failure=failure, log=log, duration_ms=result.duration_ms)
    if result.failure and usage.refusals:
        message = f"{result.failure.message} (Proxy: {usage.refusals[-1]})"
        return replace(result, failure=replace(result.failure, message=message), log=log)
    return replace(result, log=log)


def _sanitize_failure(failure: PollFailure, secrets: list[str]) -> PollFailure:
    """Redact before truncating, since a secret that is cut in two would no longer match."""
    message = collapse_whitespace(redact_secrets(failure.message, secrets))
    return replace(failure, message=to_storable(truncate_end(message, _MAX_MESSAGE_CHARS)))


def _join_logs(*logs: str) -> str:
    return "\n".join(filter(None, logs))
