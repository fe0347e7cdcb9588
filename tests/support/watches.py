"""Runs watch triggers in the test process, on real files and OS notifications."""

import time
from contextlib import contextmanager

from bot0_dagster.sources.file_watch.watcher_pool import WatcherPool
from tests.support.in_process import load_agent_file
from tests.support.waiting import wait_until


class WatchHarness:
    """By default it watches the directory `in`, with the trigger `mine`."""

    def __init__(self, deployment):
        self.deployment, self.pool, self._marker_count = deployment, WatcherPool(), 0
        self.directory = deployment.workspace / "in"
        self.directory.mkdir()

    def load_trigger(self, trigger_keys="", other_keys="", name="mine", directory="in"):
        trigger_keys = trigger_keys if "debounce" in trigger_keys else f"debounce: 100ms, {trigger_keys}"
        keys = f"trigger: {{type: watch, paths: {directory}, {trigger_keys}}}\n{other_keys}"
        return load_agent_file(self.deployment.write_agent(name, keys))

    def start(self, *arguments, **options):
        self.load_trigger(*arguments, **options)
        self.pool.sync_watchers()
        return self

    def list_changes(self, name="mine"):
        """Return the type and file name of each event."""
        events = self.deployment.list_events(name)
        return [(event["type"], event["payload"]["path"].rpartition("/")[2]) for event in events]

    def drain_changes(self):
        """Return and delete the events so far. A marker file is written last, so that none is in flight."""
        self._marker_count += 1
        # The debounce of each earlier change must end before that of the marker.
        time.sleep(0.1)
        marker_name = f"marker-{self._marker_count}.csv"
        (self.directory / marker_name).write_text("x")
        wait_until(lambda: ("created", marker_name) in self.list_changes())
        changes = self.list_changes()
        self.deployment.run_sql("DELETE FROM ctx0_trigger_events")
        return [change for change in changes if change != ("created", marker_name)]


@contextmanager
def open_watch(deployment):
    harness = WatchHarness(deployment)
    try:
        yield harness
    finally:
        harness.pool.stop()
