"""A trigger that fires at each slot of a cron expression."""

from datetime import UTC, datetime

from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.source import ScheduledSource, SourceTask
from bot0_dagster.models.trigger import Trigger


class ScheduleSource(ScheduledSource):
    kind = trigger_type = "schedule"
    summary = "Fires at each slot of a cron expression."
    primary_option = "cron_expression"
    event_origin = "schedule"

    @classmethod
    def create_tasks(cls) -> list[SourceTask]:
        from bot0_dagster.sources.schedule.dispatcher import fire_due_schedules

        return [SourceTask(function=fire_due_schedules, interval_seconds=10, runs_on_trigger_change=True)]

    def get_resume_time(self, trigger: Trigger, now: datetime) -> datetime | None:
        """Skip the slots that passed during the pause."""
        return trigger.cron.get_next_slot(now) if trigger.due_at < now else None

    def build_sample_event(self, trigger: Trigger) -> NewEvent:
        from bot0_dagster.sources.schedule.dispatcher import build_schedule_event

        return build_schedule_event(trigger.cron, datetime.now(UTC))
