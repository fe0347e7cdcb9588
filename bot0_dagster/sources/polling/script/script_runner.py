"""Runs a user's detection script in a sandbox."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bot0_dagster.common import limits
from bot0_dagster.config import get_settings
from bot0_dagster.models.poll import PollFailure, SandboxPolicy
from bot0_dagster.sources.polling.poll_request import PollRequest, ProgramResult, build_timeout_failure
from bot0_dagster.sources.polling.script.script_builder import ScriptBuild, ScriptBuildError
from bot0_dagster.sources.polling.script.stderr_classifier import classify_output
from bot0_dagster.system import sandbox, subprocesses
from bot0_dagster.system.temporary_directories import create_temporary_directory

if TYPE_CHECKING:
    from bot0_dagster.sources.polling.script.options import ScriptSource


def run_script(source: ScriptSource, request: PollRequest) -> ProgramResult:
    build = ScriptBuild(source, request.cwd)
    try:
        command = build.prepare_command()
    except ScriptBuildError as error:
        return ProgramResult(failure=replace(classify_output(error.stderr, "", None), message=str(error)))
    with create_temporary_directory() as temporary_directory:
        state_path = Path(temporary_directory, "state.json")
        state_path.write_text(request.state_text, encoding="utf-8")
        is_confirmed = request.sandbox_policy is SandboxPolicy.CONFIRMED
        writable_paths = None if is_confirmed else [Path(temporary_directory).resolve(), Path("/dev/null")]
        hidden_paths = get_settings().list_private_paths(request.cwd)
        result = subprocesses.run_process(
            [*command, "--state", str(state_path)],
            cwd=request.cwd,
            env=request.inherited_env | request.poll_env | {"TMPDIR": temporary_directory, "PYTHONUTF8": "1"},
            timeout=source.timeout_seconds,
            spawn=sandbox.build_spawn_function(hidden_paths, [build.directory], writable_paths),
        )
    failure = None if result.exit_code == 0 else _describe_failure(source, request, result)
    return ProgramResult(stdout=result.stdout, stderr=result.stderr, failure=failure)


def _describe_failure(
    source: ScriptSource, request: PollRequest, result: subprocesses.ProcessResult
) -> PollFailure:
    if result.termination == "timeout":
        return build_timeout_failure(source.timeout_seconds)
    if result.termination != "exit":
        message = f"The script exceeded the {result.termination} of {limits.OUTPUT_BYTES // limits.MB} MB."
        return PollFailure(error_class="invalid_output", message=message)
    stderr = subprocesses.format_log_tail(result.stderr, request.secret_values)
    stdout = subprocesses.format_log_tail(result.stdout, request.secret_values)
    return classify_output(stderr, stdout, result.exit_code)
