"""Runs the background tasks of each kind of source, and reloads the agent files."""

import logging

from bot0_dagster.models.source import Source
from bot0_dagster.services.file_reloader import FileReloader
from bot0_dagster.services.periodic_task import PeriodicTask
from bot0_dagster.sources import registry
from bot0_dagster.sources.polling.engine import connectivity, scheduler

logger = logging.getLogger(__name__)


def build_tasks() -> list[PeriodicTask]:
    return [
        PeriodicTask([FileReloader().reload_files], interval_seconds=1),
        # A process that polls has to check for a resume from sleep often, to know when it happened.
        PeriodicTask([connectivity.has_just_resumed, scheduler.start_probes], interval_seconds=2),
        *(
            task
            for source_class in registry.list_source_classes()
            for task in _build_source_tasks(source_class)
        ),
    ]


def _build_source_tasks(source_class: type[Source]) -> list[PeriodicTask]:
    try:
        tasks = source_class.create_tasks()
    except Exception:
        # A faulty plugin must not stop the other tasks.
        logger.exception("Cannot create the tasks of the source %s", source_class.kind)
        return []
    return [
        PeriodicTask(
            [task.function], task.interval_seconds, topic="triggers" if task.runs_on_trigger_change else None
        )
        for task in tasks
    ]
