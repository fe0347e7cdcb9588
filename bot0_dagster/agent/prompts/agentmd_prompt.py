"""Agentmd's prompt conventions: the body has substitutions, and `trigger.input` is the user prompt."""

import re
from functools import partial
from pathlib import Path

from bot0_dagster.agent.attempt_state import AttemptState
from bot0_dagster.agent.prompts import event_prompt, substitution
from bot0_dagster.common import exact_json
from bot0_dagster.models.event import Claim

_DEFAULT_USER_PROMPT = "Carry out your task."
_WATCH_PROMPTS = {
    "created": "A file was created. Start by reading it.",
    "modified": "A file was modified. Start by reading it.",
    "moved": "A file was moved from old_path to path. Start by reading it at path.",
    "deleted": "A file was deleted, so it cannot be read.",
}
# The trigger types that Agentmd has.
_AGENTMD_TRIGGER_TYPES = ("manual", "schedule", "watch")
_ORIGINS_WITH_ARGUMENTS = ("manual", "call")
_INPUT_PLACEHOLDER = re.compile(r"\{(context|event|path|file|schedule)\}")


def build_prompts(attempt: AttemptState, instructions: str) -> tuple[str, str]:
    """Return the final instructions and the user prompt. The file's body is part of one of them."""
    claim, config, body = attempt.claim, attempt.config, attempt.config.agent.response_prompt
    expand = partial(
        substitution.expand_placeholders,
        arguments=_get_run_arguments(claim),
        cwd=Path(config.cwd),
        variables={"TZ": claim.timezone},
    )
    if claim.trigger_type not in _AGENTMD_TRIGGER_TYPES or event_prompt.has_placeholder(body):
        return instructions, event_prompt.build_event_prompt(attempt, body, expand)
    template = config.file.input if config.file else None
    return f"{instructions}\n\n{expand(body)}", _build_user_prompt(attempt, template)


def _get_run_arguments(claim: Claim) -> list[str]:
    return list(claim.payload["arguments"]) if claim.effective_origin in _ORIGINS_WITH_ARGUMENTS else []


def _build_user_prompt(attempt: AttemptState, template: str | None) -> str:
    claim, origin = attempt.claim, attempt.claim.effective_origin
    payload = claim.payload if isinstance(claim.payload, dict) else {}
    is_file_change = claim.type in _WATCH_PROMPTS and "path" in payload
    if not (is_file_change or origin in ("schedule", *_ORIGINS_WITH_ARGUMENTS)):
        return event_prompt.build_event_prompt(attempt, template or _DEFAULT_USER_PROMPT)
    if is_file_change and not template:
        return event_prompt.build_event_prompt(attempt, _WATCH_PROMPTS[claim.type])
    path, schedule = str(payload.get("path", "")), payload.get("schedule", "")
    context = f"{claim.type}: {path}" if is_file_change else schedule or " ".join(_get_run_arguments(claim))
    if not template or ("{context}" not in template and origin in _ORIGINS_WITH_ARGUMENTS):
        template = (template or _DEFAULT_USER_PROMPT) + (" ({context})" if context else "")
    values = {"context": context, "event": claim.type, "path": path, "file": path, "schedule": schedule}
    if is_file_change:
        # A file name can contain a line break, after which its text would read as the owner's.
        values = {
            name: text if text.isprintable() else exact_json.dumps(text) for name, text in values.items()
        }
    return _INPUT_PLACEHOLDER.sub(lambda match: values[match[1]], template)
