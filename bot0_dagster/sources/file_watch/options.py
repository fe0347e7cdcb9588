"""A trigger that fires when files change."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from bot0_dagster.common.exact_json import Json
from bot0_dagster.models import syntax
from bot0_dagster.models.event import NewEvent
from bot0_dagster.models.options import Option, validate_with
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.source import Activation, Source, SourceTask
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.file_watch.globs import validate_glob

FileEventType = Literal["created", "modified", "deleted", "moved"]


class FileWatchSource(Source):
    kind = trigger_type = "watch"
    summary = "Fires when a file is created, modified, deleted or moved."
    primary_option = "watch_paths"
    is_local_only = True

    watch_paths: Annotated[
        list[str],
        Field(min_length=1),
        Option(
            "A directory or file to watch.",
            "PATH",
            flag="watch",
            key="paths",
            is_path=True,
            needs_confirmation=True,
        ),
    ]
    watch_events: Annotated[
        list[FileEventType], Field(min_length=1), Option("A change to fire on.", "EVENT", key="events")
    ] = ["created", "modified", "deleted", "moved"]
    watch_include: Annotated[
        list[str],
        validate_with(validate_glob),
        Option("Watch only files that match this.", "GLOB", key="filters.include", is_common=True),
    ] = []
    watch_exclude: Annotated[
        list[str],
        validate_with(validate_glob),
        Option("Ignore files that match this.", "GLOB", key="filters.exclude"),
    ] = []
    watch_recursive: Annotated[bool, Option("Watch subdirectories too.", flag="recursive")] = True
    debounce_seconds: Annotated[
        float,
        Field(ge=0, le=86400),
        Option(
            "Fire once a file is unchanged for this long.", "TIME", flag="debounce", syntax=syntax.DURATION
        ),
    ] = 0.5
    max_wait_seconds: Annotated[
        float | None,
        Field(gt=0, le=86400),
        Option(
            "Fire after this long, even if it still changes.", "TIME", flag="max-wait", syntax=syntax.DURATION
        ),
    ] = None

    @classmethod
    def create_tasks(cls) -> list[SourceTask]:
        from bot0_dagster.sources.file_watch.watcher_pool import WatcherPool

        sync_watchers = WatcherPool().sync_watchers
        return [SourceTask(function=sync_watchers, interval_seconds=10, runs_on_trigger_change=True)]

    def deploy_trigger(
        self, principal: Principal, previous: Trigger | None, save: Callable[[], Trigger]
    ) -> Activation:
        """Seed the checkpoint, so that the files that already exist do not fire."""
        from bot0_dagster.db import database
        from bot0_dagster.sources.file_watch import checkpoint

        with database.transaction():
            trigger = save()
            if not previous or previous.source != trigger.source:
                checkpoint.seed_checkpoint(trigger, previous)
        return Activation()

    def list_warnings(self, trigger: Trigger) -> list[str]:
        from bot0_dagster.sources.file_watch import path_warnings

        return path_warnings.list_path_warnings(trigger, self.watch_paths)

    def ignore_own_writes(self, trigger: Trigger, paths: Sequence[Path]) -> AbstractContextManager[None]:
        from bot0_dagster.sources.file_watch import checkpoint

        return checkpoint.ignore_own_write(trigger.id, paths)

    def relocate_state(self, trigger: Trigger, old_workspace: str, new_workspace: str) -> None:
        from bot0_dagster.sources.file_watch import copies

        copies.adopt_copied_files(trigger.id, old_workspace, new_workspace)

    def get_failover_blocker(self, trigger: Trigger) -> str:
        return "its paths"

    def build_sample_event(self, trigger: Trigger) -> NewEvent | None:
        """Return an event for the most recently modified file, if there is any."""
        from bot0_dagster.sources.file_watch.file_events import build_file_event
        from bot0_dagster.sources.file_watch.tree import WatchedTree

        if not (stats := WatchedTree(trigger).scan()):
            return None
        newest_path = max(stats, key=lambda path: stats[path].mtime_ns)
        return build_file_event(self.watch_events[0], newest_path, stats[newest_path])

    def infer_event_type(self, trigger: Trigger, payload: Json) -> str | None:
        event_type = payload.get("event") if isinstance(payload, dict) else None
        return str(event_type) if event_type in self.watch_events else None
