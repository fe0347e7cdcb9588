"""Reports the outcome of an attempt to its owner: notifications, approval requests and improvement notes."""

from uuid import UUID

from bot0_dagster.common import durations, exact_json
from bot0_dagster.common.text import truncate_end
from bot0_dagster.db import approvals, daemons, database, outbox, signing, tool_calls, triggers
from bot0_dagster.errors import Advice
from bot0_dagster.models import improvement_note
from bot0_dagster.models.event import QUESTION_TOOL, AttemptOutcome, Claim, ToolCall
from bot0_dagster.notifications.rendering import summarize_payload


def record_outcome(outcome: AttemptOutcome) -> None:
    """Call this in the transaction that applies `outcome.transition`."""
    claim, status = outcome.claim, outcome.transition.status
    if status == "waiting":
        for call in outcome.result.pending_calls:
            _request_approval(claim, call)
    # The caller of an interactive event sees its result, unless a Dagster run resumed it after a decision.
    elif claim.origin == "test" or (claim.is_interactive and not claim.run_id):
        return
    elif status == "failed":
        _add_failure_note(outcome)
        _notify_failure(outcome)
    elif status == "completed" and claim.config.notify:
        outbox.add_notification(claim.trigger_id, "result", *render_result(outcome))


def render_result(outcome: AttemptOutcome) -> tuple[str, str]:
    """Return the title and the body of the notification for a completed attempt."""
    claim = outcome.claim
    return f"{claim.label}: {claim.type}", outcome.result.output or summarize_payload(claim.payload)


def expire_approvals() -> None:
    """Record the expiry of overdue approval requests. Their events resume, and the model is informed."""
    for approval in approvals.list_overdue():
        with database.transaction():
            if (
                approval.trigger_id
                and triggers.lock_against_deletion(approval.trigger_id)
                and approvals.record_decision(approval, "expired")
            ):
                title = f"{approval.trigger}: a request expired"
                body = f"Nobody decided on {approval.tool}, so it did not run."
                outbox.add_notification(approval.trigger_id, "alert", title, body)


def _request_approval(claim: Claim, call: ToolCall) -> None:
    approval_id = tool_calls.request_approval(claim, call)
    if claim.origin != "chat":
        title, body = _render_approval_request(claim, call, approval_id)
        url = signing.build_approval_url(claim.user_id, approval_id)
        outbox.add_notification(claim.trigger_id, "alert", title, f"{body}\nOr open {url}")


def _render_approval_request(claim: Claim, call: ToolCall, approval_id: UUID) -> tuple[str, str]:
    short_id, timeout = (
        approval_id.hex[:8],
        durations.format_duration(claim.config.permissions.approval_seconds),
    )
    if call.tool == QUESTION_TOOL:
        instructions = f"Run `bot0 approve {short_id} --answer TEXT` within {timeout}."
        return f"{claim.label} has a question", f"{summarize_payload(call.arguments)}\n{instructions}"
    arguments = truncate_end(exact_json.dumps(call.arguments), 2000)
    instructions = f"Run `bot0 approve {short_id}` or `bot0 deny {short_id}` within {timeout}."
    return (
        f"{claim.label} wants to run {call.tool}",
        f"{arguments}\nIt asks because {call.reason}. {instructions}",
    )


def _notify_failure(outcome: AttemptOutcome) -> None:
    """Notify each failure if the trigger notifies its results, and otherwise at most one an hour."""
    claim = outcome.claim
    title = f"{claim.trigger_name}: a response failed"
    body = f"{outcome.transition.reason}\nRun `bot0 replay {claim.id}` to try again."
    once = None
    if not claim.config.notify:
        once = f"{triggers.get_database_time():%F %H} failure of {claim.trigger_id}"
    outbox.add_notification(claim.trigger_id, "result", title, body, once)


def _add_failure_note(outcome: AttemptOutcome) -> None:
    claim, transition = outcome.claim, outcome.transition
    advice = transition.advice or Advice("The response failed.", f"`bot0 logs {claim.id.hex[:8]}` shows how.")
    note = improvement_note.create_note(
        "bot0",
        "response",
        transition.reason or "",
        advice.diagnosis,
        f"{advice.fix} Then run `bot0 replay {claim.trigger_name}`.",
        daemons.get_local_daemon().id,
        claim.session_id,
    )
    triggers.add_note(claim.trigger_id, note)
