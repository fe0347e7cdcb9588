"""`bash`. It runs in the sandbox where the mode and the machine allow, and its writes are journaled."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot0_dagster.agent.approval_policy import is_call_granted
from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.sandbox import seccomp_listener, shell_sandbox
from bot0_dagster.agent.sandbox.shell_sandbox import SandboxConfig
from bot0_dagster.agent.sandbox.write_broker import WriteBroker
from bot0_dagster.agent.tool_interrupts import ApprovalRequiredError
from bot0_dagster.agent.tool_patterns import is_preapproved
from bot0_dagster.agent.tools import file_writing, spreadsheets
from bot0_dagster.agent.tools.declaration import (
    UNKNOWN_EFFECTS,
    Arguments,
    ToolContext,
    declare_tool,
    has_built_in_tools,
)
from bot0_dagster.agent.undo import undo_plan
from bot0_dagster.agent.undo.file_journal import Journal
from bot0_dagster.common import limits
from bot0_dagster.common.text import truncate_start
from bot0_dagster.config import get_settings
from bot0_dagster.errors import ToolError
from bot0_dagster.models.file_change import read_stamp
from bot0_dagster.sources.polling.environment import get_inherited_environment
from bot0_dagster.system import sandbox, subprocesses
from bot0_dagster.system.subprocesses import ProcessResult, SpawnFunction
from bot0_dagster.system.temporary_directories import create_temporary_directory

_TIMEOUT_SECONDS = 120
_PERMISSION_HINT = (
    "The sandbox allows only your own files, and no deleting or renaming: in place of `sed -i`, use "
    "file_edit or work in $TMPDIR. If it refuses a new file, make that with file_write."
)


def _get_risk(_attempt: AttemptState, _arguments: Arguments) -> str | None:
    return None if shell_sandbox.is_available() else "this machine has no sandbox for it"


@declare_tool(
    replace(UNKNOWN_EFFECTS, write_target="files"), is_offered=has_built_in_tools, get_risk=_get_risk
)
async def bash(context: ToolContext, command: str) -> str:
    """Run a shell command for up to 2 minutes. A sandbox may deny it the network, deleting and moving."""
    return await subprocesses.call_in_cancellable_thread(partial(_run_command, context, command))


def format_process_result(result: ProcessResult, hint: str = "") -> str:
    status = (
        f"Exit code {result.exit_code}" if result.termination == "exit" else f"Stopped: {result.termination}"
    )
    streams = [
        truncate_start(stream.decode(errors="replace"), limits.TOOL_RESULT_CHARS // 3)
        for stream in (result.stdout, result.stderr)
    ]
    return "\n".join(filter(None, [status, hint, *streams]))


def _run_command(context: ToolContext, command: str, stop: threading.Event) -> str:
    attempt, policy = context.attempt, context.attempt.path_policy
    policy.base_directory.mkdir(parents=True, exist_ok=True)
    is_sandboxed = policy.is_confined and shell_sandbox.is_available()
    with create_temporary_directory() as directory, file_writing.open_journal(context) as journal:
        temporary_directory = Path(directory).resolve()
        if is_sandboxed:
            environment = {"PATH": shell_sandbox.PATH, "LANG": "C.UTF-8", "HOME": directory}
            spawner = _prepare_sandboxed_spawn(context, journal, temporary_directory, stop)
        else:
            environment = get_inherited_environment()
            spawner = _prepare_unconfined_spawn(attempt, journal, temporary_directory)
        with spawner as spawn:
            result = subprocesses.run_process(
                ["bash", "-c", command],
                cwd=policy.base_directory,
                env=environment | {"TMPDIR": directory, "TZ": attempt.claim.timezone},
                timeout=_TIMEOUT_SECONDS,
                stop=stop,
                spawn=spawn,
            )
        has_escaped_formula = spreadsheets.escape_typed_formulas(journal, command)
    if policy.is_confined and b"Permission denied" in result.stderr:
        return format_process_result(result, _PERMISSION_HINT)
    return format_process_result(result, spreadsheets.NOTE if has_escaped_formula else "")


@contextmanager
def _prepare_sandboxed_spawn(
    context: ToolContext, journal: Journal, temporary_directory: Path, stop: threading.Event
) -> Iterator[SpawnFunction]:
    """Yield a function that starts a command in the sandbox. `journal` records the command's changes."""
    config = _build_sandbox_config(context.attempt, temporary_directory)
    if not seccomp_listener.is_supported():
        if not is_call_granted(context) and (directories := context.attempt.path_policy.program_directories):
            raise ApprovalRequiredError(f"it could add code to {directories[0]}")
        _record_every_file(journal, config.list_writable_paths())
        yield config.spawn
        return
    with WriteBroker(journal, config, stop) as broker:
        yield replace(config, intercept_writes=broker.intercept_current_thread).spawn
    if isinstance(broker.error, ApprovalRequiredError):
        # After its approval, the command runs again from the start.
        for step in undo_plan.plan_undo(journal.finish_changes(), force=False):
            if not step.is_skipped:
                undo_plan.undo_change(step.change)
                journal.discard_change(step.change)
    if broker.error:
        raise broker.error


@contextmanager
def _prepare_unconfined_spawn(
    attempt: AttemptState, journal: Journal, temporary_directory: Path
) -> Iterator[SpawnFunction]:
    """Yield a function that starts a command with access to everything except bot0's private paths."""
    # Too many files to list prevent the journaling, but not the command.
    with suppress(ToolError):
        _record_every_file(journal, _build_sandbox_config(attempt, temporary_directory).list_writable_paths())
    private_paths = get_settings().list_private_paths(Path(attempt.config.cwd))
    yield sandbox.build_spawn_function(private_paths, [attempt.path_policy.scratch_directory])


def _build_sandbox_config(attempt: AttemptState, temporary_directory: Path) -> SandboxConfig:
    policy = attempt.path_policy
    hidden_paths, read_only_paths = policy.list_protected_paths()
    roots = (root for root in (policy.base_directory, *policy.roots) if root in policy.roots)
    return SandboxConfig(
        roots=[root for root in roots if not policy.is_hidden(root)],
        temporary_directory=temporary_directory,
        hidden_paths=hidden_paths,
        read_only_paths=read_only_paths,
        may_delete=is_preapproved(attempt.config, file_writing.file_delete.name),
    )


def _record_every_file(journal: Journal, roots: Sequence[Path]) -> None:
    """Without a broker, any file may change. The smallest come first, so that the most fit the limit."""
    nested = (directory / name for root in roots for directory, _, names in root.walk() for name in names)
    stamps = {path: stamp for path in (*roots, *nested) if (stamp := read_stamp(path))}
    for path in sorted(stamps, key=stamps.__getitem__):
        with suppress(OSError):
            journal.record_replace(path, is_likely=False)
