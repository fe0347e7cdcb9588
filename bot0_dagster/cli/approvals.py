"""The commands `approvals`, `approve` and `deny`."""

from contextlib import suppress
from typing import Annotated

import typer

from bot0_dagster.cli.principal import get_principal
from bot0_dagster.cli.terminal import (
    JsonOption,
    Lines,
    format_time,
    join_lines,
    print_json,
    print_result,
    print_stderr,
    print_stdout,
    print_warnings,
    prompt_yes_no,
)
from bot0_dagster.common import exact_json
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.approval import Approval
from bot0_dagster.models.event import QUESTION_TOOL
from bot0_dagster.models.proposal import ConfirmationRequest, OperationResult
from bot0_dagster.services import approvals, proposals

app = typer.Typer()

RequestIdArgument = Annotated[
    str, typer.Argument(metavar="ID", help="The request's id, or its first eight characters.")
]


@app.command("approvals")
def list_approvals(
    context: typer.Context,
    include_decided: Annotated[
        bool, typer.Option("--all", help="The latest 100, including decided ones.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the tool calls, questions and changes that wait for you, with their exact arguments."""
    requests = approvals.list_approvals(get_principal(context), include_decided)
    print_result(
        requests, as_json, join_lines(map(format_approval, requests)) or "Nothing is waiting for you."
    )


@app.command("approve")
def approve_request(
    context: typer.Context,
    request_id: RequestIdArgument,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="Change these arguments first.")] = None,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="The answer to a question.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Approve a tool call, answer a question, or confirm a change that a model proposed."""
    changes = None if args is None else exact_json.parse_json(args, "--args")
    _print_decision(approvals.approve_request(get_principal(context), request_id, changes, answer), as_json)


@app.command("deny")
def deny_request(
    context: typer.Context,
    request_id: RequestIdArgument,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="A reason for the agent.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Deny a tool call, a question or a change. The agent is informed, and continues."""
    _print_decision(approvals.deny_request(get_principal(context), request_id, reason), as_json)


def format_approval(approval: Approval) -> Lines:
    """The arguments are ASCII, so that they can hide no invisible or confusable character."""
    status: str = approval.status
    if status == "pending":
        status = f"asks because {approval.reason}; expires {format_time(approval.expires_at)}"
    if approval.event_id:
        arguments = exact_json.dumps(approval.arguments, ascii_only=True)
    else:
        arguments = proposals.format_arguments(approval.arguments)
    heading = "  ".join([approval.id.hex[:8], approval.trigger, approval.tool, status])
    return join_lines([heading, *(f"    {line}" for line in arguments.splitlines())])


def prompt_for_decision(request: Approval) -> tuple[bool, str | None]:
    """Show `request`, and return whether the user approves it, with the answer to a question."""
    print_stderr(join_lines(["", format_approval(request)]))
    if request.tool != QUESTION_TOOL or request.arguments.get("kind") == "confirm":
        return prompt_yes_no("Approve?"), None
    while True:
        with suppress(Bot0Error):
            return True, approvals.validate_answer(request.arguments, typer.prompt("Your answer", err=True))


def _print_decision(approval: approvals.DecidedApproval, as_json: bool) -> None:
    if as_json:
        return print_json(approval)
    print_stdout(format_approval(approval))
    match result := approval.result:
        case ConfirmationRequest():
            print_stdout(join_lines(["Now decide this:", format_approval(result.request)]))
        case OperationResult():
            print_stdout(result.message)
            print_warnings(result.warnings)
        case proposals.AppliedDefinition():
            if result.url:
                print_stdout(f"Its url is {result.url}")
            if result.secret:
                print_stdout(f"Its secret is {result.secret}")
            print_warnings(result.warnings)
