"""The full description of one trigger. Its options come from their declarations, whatever its source."""

from dataclasses import dataclass

from bot0_dagster.agent.sandbox.path_policy import get_scratch_directory
from bot0_dagster.common.exact_json import ExactNumber, Json
from bot0_dagster.db import circuit_breakers, events, polls, triggers
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Declaration, Fields
from bot0_dagster.models.poll import Poll
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.source import Source
from bot0_dagster.models.spend import Unit
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.models.trigger_views import TriggerRecord
from bot0_dagster.services import permission_summary
from bot0_dagster.services.triggers import find_trigger
from bot0_dagster.sources import registry

_RECENT_POLL_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class TriggerReport(TriggerRecord):
    """A trigger's public status columns, and the values that are computed for `bot0 get`."""

    # The URL that receives its deliveries.
    url: str | None
    # The number of events, by status.
    events: dict[str, int]
    # The provider outage that holds its events.
    outage: str | None
    # The summary of its permissions.
    powers: dict[str, str]
    spend_today: dict[Unit, ExactNumber]
    recent_polls: list[Poll]


@dataclass(frozen=True, kw_only=True)
class TriggerDetails:
    trigger: Trigger
    report: TriggerReport

    def to_fields(self) -> Fields:
        """Return the JSON form: one flat object, which has the options of every kind of source."""
        return registry.get_default_fields() | self.trigger.to_fields() | vars(self.report)


@dataclass(frozen=True, kw_only=True)
class OptionValue:
    """An option whose value differs from its default."""

    # The option's flag, without the leading dashes.
    label: str
    # The value, as it is typed after the flag.
    text: str
    is_source_option: bool
    # For an option whose `text` is a file name, the stored content of that file.
    file_content: str | None


def get_trigger_details(principal: Principal, name: str) -> TriggerDetails:
    trigger = find_trigger(principal, name)
    scratch_directory = get_scratch_directory(trigger.name, trigger.id)
    report = TriggerReport(
        **vars(triggers.get_trigger_record(trigger.id)),
        url=trigger.source.get_url(trigger),
        events=events.count_by_status(trigger.id),
        outage=circuit_breakers.get_hold_reason(trigger.id),
        powers=permission_summary.summarize_permissions(trigger, str(scratch_directory)),
        spend_today=permission_summary.get_spend_today(principal, trigger.name),
        recent_polls=polls.list_recent_polls(trigger.id, _RECENT_POLL_COUNT),
    )
    return TriggerDetails(trigger=trigger, report=report)


def list_option_values(trigger: Trigger) -> list[OptionValue]:
    """Return the options that `trigger` sets, those of its source first."""
    fields = trigger.to_fields()
    return [
        OptionValue(
            label=declaration.flag.removeprefix("--"),
            text=_format_value(declaration, value, fields),
            is_source_option=issubclass(declaration.group, Source),
            file_content=value if declaration.option.syntax is syntax.FILE_CONTENT else None,
        )
        for declaration in trigger.list_declarations()
        if declaration.flag and (value := declaration.get_value(fields)) != declaration.default
    ]


def _format_value(declaration: Declaration, value: Json, fields: Fields) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(declaration.format_arguments(fields)) or "none"
