"""Keeps a watcher running for each of this daemon's watch triggers."""

from uuid import UUID

from bot0_dagster.db import triggers
from bot0_dagster.sources.file_watch.watcher import Watcher


class WatcherPool:
    def __init__(self) -> None:
        self._watchers: dict[UUID, Watcher] = {}

    def sync_watchers(self) -> None:
        """Start, restart and stop watchers to match the table."""
        watches = {trigger.id: trigger for trigger in triggers.list_local_watches()}
        for trigger_id, watcher in list(self._watchers.items()):
            if trigger_id not in watches or watches[trigger_id].source != watcher.trigger.source:
                self._watchers.pop(trigger_id).stop()
        for trigger_id in watches.keys() - self._watchers.keys():
            self._watchers[trigger_id] = Watcher(watches[trigger_id])
            self._watchers[trigger_id].start()

    def stop(self) -> None:
        while self._watchers:
            self._watchers.popitem()[1].stop()
