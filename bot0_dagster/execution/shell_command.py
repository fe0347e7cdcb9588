"""The command response: a shell command that receives the event as JSON on stdin."""

import asyncio
from pathlib import Path

from bot0_dagster.agent import budget
from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.text import redact_secrets, to_storable, truncate_end
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.db import spend
from bot0_dagster.errors import AUTH_ADVICE, ResponseError
from bot0_dagster.models.event import AttemptResult, Claim
from bot0_dagster.sources.polling.script.stderr_classifier import classify_error_text
from bot0_dagster.system import subprocesses


class CommandExitError(ResponseError):
    """The user's command exited with a nonzero code."""

    code = "command_failed"

    def __init__(self, exit_code: int, last_stderr_line: str) -> None:
        super().__init__(f"The command ended with exit code {exit_code}. {last_stderr_line}".strip())
        self.advice = AUTH_ADVICE if classify_error_text(last_stderr_line) == "auth" else None


async def run_command(command: str, claim: Claim, result: AttemptResult) -> None:
    account, amount = await budget.acquire_reservation(claim, budget.COMMAND_COST)
    await asyncio.to_thread(spend.record_charge, claim.session_id, account, amount)
    event = {"id": claim.id, "trigger": claim.trigger_name, "type": claim.type, "payload": claim.payload}
    event |= {"images": claim.images} if claim.images else {}
    settings = get_settings()
    variables = settings.get_referenced_variables(command)
    try:
        process = await subprocesses.run_process_async(
            ["/bin/sh", "-c", command],
            cwd=Path(claim.config.cwd),
            env=settings.build_public_environment() | variables,
            stdin=f"{exact_json.dumps(event)}\n".encode(),
            timeout=limits.COMMAND_SECONDS,
        )
    except OSError as error:
        raise ResponseError(f"Cannot run the command: {error.strerror}: {error.filename}") from error
    secrets = select_secret_values(variables)
    output = redact_secrets(process.stdout.decode(errors="replace").strip(), secrets)
    result.output = to_storable(truncate_end(output, limits.OUTPUT_CHARS))
    result.log = subprocesses.format_log_tail(process.stderr, secrets)
    _check_termination(process, result.log)


def _check_termination(process: subprocesses.ProcessResult, log: str) -> None:
    if process.termination == "timeout":
        raise ResponseError(f"The command exceeded the timeout of {limits.COMMAND_SECONDS // 60} minutes.")
    if process.termination != "exit":
        megabytes = limits.OUTPUT_BYTES // limits.MB
        raise ResponseError(f"The command exceeded the {process.termination} of {megabytes} MB.")
    if process.exit_code:
        raise CommandExitError(process.exit_code, truncate_end(log.rpartition("\n")[2], 500))
