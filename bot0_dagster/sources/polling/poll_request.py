"""What the poll engine passes to a source's program, and what it gets back."""

from dataclasses import dataclass
from pathlib import Path

from bot0_dagster.models.poll import PollFailure, SandboxPolicy


@dataclass(frozen=True, kw_only=True)
class PollRequest:
    state_text: str
    cwd: Path
    # The variables that every poll inherits from this process.
    inherited_env: dict[str, str]
    # The variables of this poll alone: inputs, secrets and the proxy token.
    poll_env: dict[str, str]
    # The values to redact from logs and messages.
    secret_values: list[str]
    sandbox_policy: SandboxPolicy


@dataclass(frozen=True, kw_only=True)
class ProgramResult:
    """The output of a script or detector. Without a `failure`, `stdout` should follow the script contract."""

    stdout: bytes = b""
    stderr: bytes = b""
    failure: PollFailure | None = None
    filtered_count: int = 0


def build_timeout_failure(timeout_seconds: float) -> PollFailure:
    message = f"The poll exceeded its timeout of {timeout_seconds:g} s."
    return PollFailure(error_class="timeout", message=message)
