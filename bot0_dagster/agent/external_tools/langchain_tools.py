"""The LangChain tools in `agents/_config/tools`. Each file runs in a process that ends with the attempt."""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import IO

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.tool_interrupts import QUESTION_REASON, InputRequiredError
from bot0_dagster.agent.tool_patterns import sanitize_tool_name
from bot0_dagster.agent.tool_threads import run_in_thread
from bot0_dagster.agent.tools.declaration import UNKNOWN_EFFECTS, Tool, ToolContext
from bot0_dagster.common.exact_json import Json
from bot0_dagster.config import get_settings
from bot0_dagster.errors import ResponseError, ToolError
from bot0_dagster.models import agent_file
from bot0_dagster.models.event import QUESTION_TOOL, ToolCall
from bot0_dagster.system.subprocesses import ProcessGroup, format_log_tail


class _ToolProcess:
    """Exchanges lines of JSON with `langchain_host`, which runs the tools of one file."""

    def __init__(self, attempt: AttemptState, path: Path, stack: AsyncExitStack) -> None:
        self._attempt = attempt
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
        group = stack.enter_context(ProcessGroup())
        variables = get_settings().get_referenced_variables(path.read_text(errors="replace"))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.langchain_host", path],
            cwd=attempt.config.cwd,
            env=get_settings().build_public_environment() | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            process_group=group.id,
        )
        stack.callback(_kill_process, process, group)
        assert process.stdin and process.stdout
        self._input: IO[bytes] = process.stdin
        self._output: IO[bytes] = process.stdout

    def receive_result(self, handle_request: Callable[[str, Json], Json]) -> Json:
        """Return the result of the pending operation, serving the SDK's requests until it arrives."""
        while line := self._output.readline():
            match json.loads(line):
                case {"result": result}:
                    return result
                case {"error": error}:
                    raise ToolError(error)
                case {"request": [name, argument]}:
                    self._send_message(handle_request(name, argument))
        self._log.seek(0)
        cause = format_log_tail(self._log.read(), self._attempt.secrets).rpartition("\n")[2]
        raise ToolError(f"Its process ended. {cause}".strip())

    def call_tool(self, name: str, context: ToolContext, /, **arguments: Json) -> Json:
        self._send_message([name, arguments])
        return self.receive_result(partial(_handle_request, context, count()))

    def _send_message(self, message: Json) -> None:
        # If the process has exited, the next read reports that.
        with suppress(BrokenPipeError):
            self._input.write(json.dumps(message).encode() + b"\n")
            self._input.flush()


def _kill_process(process: subprocess.Popen[bytes], group: ProcessGroup) -> None:
    group.kill()
    # Closing its stdin flushes the buffer, which fails if the process exited with unread input.
    with suppress(BrokenPipeError), process:
        pass


async def load_tools(attempt: AttemptState, stack: AsyncExitStack) -> list[Tool]:
    """Return the tools of the trigger's `custom_tools` files. The last of each name is kept."""
    if not find_spec("langchain_core"):
        raise ResponseError("Custom tools need an extra. In bot0's checkout, run: pip install '.[langchain]'")
    loads = (_load_file(attempt, file_name, stack) for file_name in attempt.permissions.custom_tools)
    return list({tool.name: tool for tools in await asyncio.gather(*loads) for tool in tools}.values())


async def _load_file(attempt: AttemptState, file_name: str, stack: AsyncExitStack) -> list[Tool]:
    path = Path(attempt.config.cwd, agent_file.CONFIG_DIRECTORY, "tools", f"{file_name}.py")
    try:
        process = _ToolProcess(attempt, path, stack)
        definitions = await run_in_thread(process.receive_result, _refuse_request)
    except (OSError, ToolError) as error:
        raise ResponseError(f"Cannot load {path}: {error}") from error
    if not definitions:
        raise ResponseError(f"{path} defines no LangChain tool.")
    # The owner wrote these tools, so they have no `get_risk`.
    return [
        Tool(
            name=sanitize_tool_name(name),
            function=partial(process.call_tool, name),
            effects=UNKNOWN_EFFECTS,
            aliases=(name,),
            description=description,
            parameters_schema=schema,
        )
        for name, description, schema in definitions
    ]


def _refuse_request(name: str, _: Json) -> Json:
    raise ToolError(f"agent_md.sdk can be called only inside a tool, but {name} was requested on import.")


def _handle_request(context: ToolContext, question_indexes: Iterator[int], name: str, argument: Json) -> Json:
    """Return the result of the `agent_md.sdk` request `name`."""
    attempt, config = context.attempt, context.attempt.config
    if name == "ask":
        return _get_answer(context, next(question_indexes), argument)
    if name == "resolve_path":
        try:
            return [str(attempt.path_policy.check_path(argument)), None]
        except ToolError as error:
            return [None, str(error)]
    return {
        "workspace_root": config.cwd,
        "agent_name": attempt.claim.trigger_name,
        "agent_paths": config.file.aliases if config.file else {},
        "execution_id": str(attempt.claim.id),
    }[name]


def _get_answer(context: ToolContext, index: int, question: Json) -> str | None:
    """Return the recorded answer to the call's question `index`, or suspend the call until there is one."""
    attempt = context.attempt
    key = attempt.step, f"{context.call_id}#{index}"
    if not (record := attempt.recorded_calls.get(key)) or record.status == "asked":
        raise InputRequiredError(
            ToolCall(*key, QUESTION_TOOL, attempt.masks.mask_value(question), QUESTION_REASON)
        )
    return (record.answer or "yes") if record.status == "approved" else None
