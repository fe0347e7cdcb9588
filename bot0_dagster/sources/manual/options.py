"""A trigger that fires only on request."""

from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.source import Source
from bot0_dagster.models.trigger import Trigger


class ManualSource(Source):
    kind = trigger_type = "manual"
    summary = "Fires when a person or another agent runs it."
    event_origin = "manual"

    def build_sample_event(self, trigger: Trigger) -> NewEvent:
        return NewEvent("manual", {"arguments": []})
