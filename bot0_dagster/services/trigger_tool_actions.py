"""The actions of the `trigger` tool. Each takes arguments whose names have been validated."""

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.common.text import expand_user_path, truncate_end
from bot0_dagster.config import get_settings
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.options import Fields
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import DryRunSummary
from bot0_dagster.models.state import EMPTY_STATE, State
from bot0_dagster.services import (
    composio,
    diagnostics,
    events,
    notes,
    proposals,
    proposed_operations,
    triggers,
)
from bot0_dagster.services.deploy_definition import build_deploy_definition, build_edit_definition
from bot0_dagster.services.dry_runs import run_dry_run
from bot0_dagster.services.proposals import ProposalResult
from bot0_dagster.services.trigger_details import get_trigger_details
from bot0_dagster.services.trigger_tool_schema import PARAMETER_NAMES, get_file_parameters
from bot0_dagster.sources import registry

type Arguments = dict[str, Json]

_MAX_STATE_CHARS = 2000
_FIELD_NAMES = {parameter: field for field, parameter in PARAMETER_NAMES.items()}
# The fields that a definition needs, and that make no difference to its dry run.
_DRY_RUN_DEFAULTS = {"name": "dry-run", "cron_expression": "@daily", "notify": True}


def deploy_trigger(principal: Principal, arguments: Arguments) -> ProposalResult:
    fields = _build_fields(arguments)
    if not fields.keys() & {"type", "detector", "detection_script"}:
        raise Bot0Error("deploy needs a detector, detection_script_path or a type.")
    definition, existing = build_deploy_definition(principal, fields)
    return proposals.submit_definition(
        principal, definition, existing, _parse_state(arguments), arguments.get("reseed")
    )


def create_native_trigger(principal: Principal, arguments: Arguments) -> ProposalResult:
    return deploy_trigger(principal, arguments | registry.build_kind_fields("native"))


def edit_trigger(principal: Principal, arguments: Arguments) -> ProposalResult:
    definition, existing = build_edit_definition(principal, arguments["trigger"], _build_fields(arguments))
    return proposals.submit_definition(
        principal, definition, existing, _parse_state(arguments), arguments.get("reseed")
    )


def dry_run_trigger(principal: Principal, arguments: Arguments) -> DryRunSummary:
    """Dry-run a deployed trigger as it is, or a definition that no person has confirmed."""
    fields = _build_fields(arguments)
    if not registry.get_source_class(registry.get_kind(fields)).is_polled:
        raise Bot0Error("Only a detector or a script has a dry run.")
    if "trigger" not in arguments:
        definition, state = build_deploy_definition(principal, _DRY_RUN_DEFAULTS | fields)[0], EMPTY_STATE
    else:
        trigger = triggers.find_polled_trigger(principal, arguments["trigger"])
        if len(arguments) == 1:
            return proposals.summarize_dry_run(triggers.dry_run_trigger(principal, trigger))
        state = triggers.parse_trigger_state(trigger)
        definition = build_edit_definition(principal, trigger.name, fields)[0]
    if risk := definition.source.get_dry_run_risk():
        raise Bot0Error(f"This dry run {risk}, which a person must allow. Use deploy or edit, which ask.")
    state = _parse_state(arguments) or state
    dry_run = run_dry_run(principal, definition, state, None, sandbox_policy=SandboxPolicy.UNCONFIRMED)
    return proposals.summarize_dry_run(dry_run)


def describe_trigger(principal: Principal, arguments: Arguments) -> Json:
    """Return the trigger's diagnosis, latest events and details, without empty values or long text."""
    trigger = triggers.find_trigger(principal, arguments["trigger"])
    details = get_trigger_details(principal, trigger.name).to_fields()
    recent_events = [
        {name: getattr(event, name) for name in ("id", "type", "status", "reason", "created_at")}
        | {"payload": _truncate_payload(event.payload)}
        for event in events.list_events(principal, trigger.name, 5, chars=2000)
    ]
    is_state_short = len(trigger.state_text) < _MAX_STATE_CHARS
    return {
        "why": diagnostics.diagnose_trigger(trigger),
        "recent_events": recent_events,
        **{name: value for name, value in details.items() if value not in (None, "", [], {})},
        "state": details["state"] if is_state_short else truncate_end(trigger.state_text, _MAX_STATE_CHARS),
    }


def replay_events(principal: Principal, arguments: Arguments) -> ProposalResult:
    if len(arguments) != 1:
        raise Bot0Error("replay needs either trigger or event.")
    if "event" in arguments:
        return proposed_operations.request_event_replay(principal, arguments["event"])
    trigger = triggers.find_trigger(principal, arguments["trigger"])
    return proposed_operations.request_trigger_replay(principal, trigger)


def list_or_close_notes(
    principal: Principal, arguments: Arguments
) -> ProposalResult | list[notes.TriggerNote]:
    if {"resolve", "dismiss"} <= arguments.keys():
        raise Bot0Error("notes takes either resolve or dismiss.")
    if "resolve" in arguments:
        return proposed_operations.request_note_closure(principal, arguments["resolve"], "resolved")
    if "dismiss" in arguments:
        return proposed_operations.request_note_closure(principal, arguments["dismiss"], "dismissed")
    return notes.list_notes(principal, arguments.get("trigger"))


def list_native_types(_: Principal, arguments: Arguments) -> list[Json]:
    return _select_keys(composio.list_trigger_types(arguments.get("toolkit")), "config")


def search_tools(_: Principal, arguments: Arguments) -> list[Json]:
    tools = composio.search_tools(arguments.get("query"), arguments.get("toolkit"), 10)
    return _select_keys(tools, "input_parameters")


def _build_fields(arguments: Arguments) -> Fields:
    """Return the part of a definition in `arguments`, with each file that they name read."""
    fields = {
        _FIELD_NAMES.get(name, name): value
        for name, value in arguments.items()
        if name not in ("trigger", "initial_state", "reseed")
    }
    for parameter, declaration in get_file_parameters().items():
        if parameter in fields:
            path = expand_user_path(get_settings().workspace, fields.pop(parameter)).resolve()
            if path.is_relative_to(get_settings().home) or path.name.casefold().startswith(".env"):
                raise Bot0Error(f"{arguments[parameter]} is private.")
            fields |= declaration.parse_input(str(path))
    return fields


def _parse_state(arguments: Arguments) -> State | None:
    return (
        State.from_value(arguments["initial_state"], "initial_state")
        if "initial_state" in arguments
        else None
    )


def _truncate_payload(payload: Json) -> str:
    return truncate_end(payload if isinstance(payload, str) else exact_json.dumps(payload), 500)


def _select_keys(items: list[Json], schema_key: str) -> list[Json]:
    return [{key: item.get(key) for key in ("slug", "description", schema_key)} for item in items]
