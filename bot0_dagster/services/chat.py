"""A conversation with bot0's own agent, which has the `trigger` tool.

Each message is an event of a hidden trigger, so the usual budget, confinement and logging apply.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from bot0_dagster.agent.prompts import event_prompt
from bot0_dagster.agent.tools.declaration import UNKNOWN_EFFECTS, Tool, ToolContext
from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.config import get_settings
from bot0_dagster.db import database, triggers
from bot0_dagster.models.event import AttemptResult, NewEvent
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import ConfirmationRequest
from bot0_dagster.models.trigger import CHAT_TRIGGER_NAME, Trigger
from bot0_dagster.services import confirmations, inline_runs, notes, trigger_tool
from bot0_dagster.services.deploy_definition import get_default_placement
from bot0_dagster.services.triggers import find_trigger
from bot0_dagster.sources import registry

_PROMPT = (
    "You help the owner of bot0 build and fix triggers, with the trigger tool. They are at the terminal, "
    "and answer what you say. Check for a native trigger first, and then tell them your plan. Write a script "
    "only if no detector fits, under .bot0/triggers/NAME/. bash has no network, so test with dry_run."
)


@dataclass
class Chat:
    principal: Principal
    on_text: Callable[[str], None]
    # If None, nobody can be asked: a proposal stays pending, and any other approval request is denied.
    decide: inline_runs.DecisionCallback | None
    # Each earlier message with its reply.
    _exchanges: list[list[str]] = field(default_factory=list)

    def send_message(self, message: str) -> inline_runs.RunResult:
        event = NewEvent("message", Scrubber().scrub({"message": message, "earlier": self._exchanges}))
        tool = Tool(
            name=trigger_tool.NAME,
            description=trigger_tool.DESCRIPTION,
            parameters_schema=trigger_tool.build_schema(),
            effects=UNKNOWN_EFFECTS,
            function=self._call_tool,
        )
        result = inline_runs.run_event_inline(
            self.principal,
            _save_chat_trigger(self.principal),
            event,
            "chat",
            AttemptResult(on_text=self.on_text, extra_tools=[tool]),
            self.decide or (lambda _: (False, "There is no terminal to ask at.")),
        )
        self._exchanges.append([message, result.output or result.error or ""])
        return result

    def _call_tool(self, _: ToolContext, /, **arguments: Json) -> object:
        with database.confine(self.principal):
            result = trigger_tool.call_tool(self.principal, arguments)
            while isinstance(result, ConfirmationRequest):
                if not self.decide:
                    return confirmations.defer_proposal(self.principal, result.request)
                is_approved = self.decide(result.request)[0]
                result = confirmations.decide_proposal(self.principal, result.request, is_approved)
            return result


def build_note_prompt(principal: Principal, note_id: str) -> str:
    """Return the first message of a chat that fixes the problem in an improvement note."""
    note = notes.find_note(principal, note_id)
    details = {name: getattr(note, name) for name in ("phase", "error", "diagnosis", "suggestedFix")}
    task = f"Fix the trigger {note.trigger}, resume it, and resolve the note {note.id}."
    return f"{task}\n{event_prompt.wrap_outside_content(exact_json.dumps(details))}"


def _save_chat_trigger(principal: Principal) -> Trigger:
    """The agent writes only to its scripts directory, since live triggers may run other workspace files."""
    workspace = get_settings().workspace
    scripts_directory = workspace / ".bot0" / "triggers"
    scripts_directory.mkdir(parents=True, exist_ok=True)
    fields = get_default_placement() | {
        "name": "chat",
        "type": "manual",
        "response_prompt": _PROMPT,
        "paths": [str(scripts_directory)],
        "read_only_paths": [str(workspace)],
        "concurrency": 10,
        "max_session_seconds": 3600,
    }
    # The reserved name is not valid for any other trigger.
    definition = registry.parse_definition(fields).model_copy(update={"name": CHAT_TRIGGER_NAME})
    triggers.insert_trigger(principal, definition)
    if definition.list_changed_fields(trigger := find_trigger(principal, CHAT_TRIGGER_NAME)):
        triggers.save_definition(trigger.id, definition, trigger)
    return find_trigger(principal, CHAT_TRIGGER_NAME)
