"""Dry runs: polls against real data that store nothing and run only read-only Composio tools."""

from dataclasses import dataclass, replace
from uuid import UUID

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import seen_ids, users
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.state import State
from bot0_dagster.models.trigger import Definition
from bot0_dagster.sources.polling.engine.detection_runner import DetectionResult, run_detection
from bot0_dagster.sources.polling.options import PolledSource


class DetectionFailedError(Bot0Error):
    """The script or detector failed in a dry run, and printed `log`."""

    code = "detection_failed"

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True, kw_only=True)
class DryRunEvent:
    type: str
    payload: Json


@dataclass(frozen=True, kw_only=True)
class DryRunReport:
    fired: bool
    events: list[DryRunEvent]
    newState: Json
    fires_again: bool
    log: str
    duration_ms: int


@dataclass(frozen=True)
class DryRun:
    """Two consecutive polls. A correct program emits nothing on the state that it has just returned."""

    events: list[NewEvent]
    state: State
    # The events of the second poll.
    repeated_events: list[NewEvent]
    log: str
    duration_ms: int
    filtered_count: int = 0

    def build_report(self) -> DryRunReport:
        return DryRunReport(
            fired=bool(self.events),
            events=[DryRunEvent(type=event.type, payload=event.payload) for event in self.events],
            newState=exact_json.loads(self.state.text),
            fires_again=bool(self.repeated_events),
            log=self.log,
            duration_ms=self.duration_ms,
        )


def preview_poll(
    definition: Definition,
    user_id: UUID,
    state: State,
    trigger_id: UUID | None,
    *,
    sandbox_policy: SandboxPolicy,
) -> DetectionResult:
    """Return the result of one poll from `state`, without the events that `trigger_id` has already seen."""
    result = run_detection(definition, user_id, state.text, sandbox_policy=sandbox_policy, is_dry_run=True)
    if failure := result.failure:
        program_name = definition.get_source(PolledSource).program_name
        message = f"{program_name} failed ({failure.error_class}): {failure.message}"
        raise DetectionFailedError(message, result.log)
    if trigger_id:
        return replace(result, events=seen_ids.filter_unseen_events(trigger_id, result.events))
    return replace(result, events=seen_ids.remove_duplicates(result.events, []))


def run_dry_run(
    principal: Principal,
    definition: Definition,
    state: State,
    trigger_id: UUID | None,
    *,
    sandbox_policy: SandboxPolicy,
) -> DryRun:
    """Poll from `state`, and then again from the state that the first poll returned."""
    user_id = users.get_current_user_id(principal)
    first = preview_poll(definition, user_id, state, trigger_id, sandbox_policy=sandbox_policy)
    new_state = first.state or state
    try:
        second = preview_poll(definition, user_id, new_state, trigger_id, sandbox_policy=sandbox_policy)
    except DetectionFailedError as error:
        raise DetectionFailedError(f"On the state that it returned, {error}", error.log) from None
    repeated_events = seen_ids.remove_duplicates(second.events, seen_ids.get_dedupe_keys(first.events))
    log = "\n".join(filter(None, [first.log, first.warnings]))
    return DryRun(first.events, new_state, repeated_events, log, first.duration_ms, first.filtered_count)
