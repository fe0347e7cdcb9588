"""The watcher of one trigger. It scans notified paths, rescans everything periodically, and debounces."""

import logging
import math
import queue
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot0_dagster.db import watched_files
from bot0_dagster.db.watched_files import FileStat
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.file_watch import checkpoint
from bot0_dagster.sources.file_watch.file_events import Change
from bot0_dagster.sources.file_watch.tree import WatchedTree, has_changed, is_empty, read_file_stat

# Full scans use at most this fraction of a core.
_FULL_SCAN_CPU_FRACTION = 0.008
_MIN_FULL_SCAN_INTERVAL_SECONDS = 10
# The OS may silently drop notifications from a burst of this many paths.
_OVERFLOW_PATH_COUNT = 1000
_NOTIFICATION_STEP_MS = 20
_RETRY_SECONDS = 2
# How long an empty file waits for content, unless the trigger sets `max_wait`.
_EMPTY_FILE_TIMEOUT_SECONDS = 30

_logger = logging.getLogger(__name__)


@dataclass
class _PendingChange:
    """A change that is being debounced. The times are monotonic."""

    change: Change
    # When it is committed if the file does not change again.
    due_at: float
    # When it is committed in any case.
    deadline: float
    was_empty: bool


class Watcher:
    def __init__(self, trigger: Trigger) -> None:
        self.trigger, self._tree = trigger, WatchedTree(trigger)
        source = self._tree.source
        self._debounce_seconds = source.debounce_seconds
        self._max_wait_seconds = source.max_wait_seconds or max(10 * source.debounce_seconds, 10)
        self._empty_file_timeout = source.max_wait_seconds or max(
            self._max_wait_seconds, _EMPTY_FILE_TIMEOUT_SECONDS
        )
        self._stop_event = threading.Event()
        # Each item is the paths to scan, or None for a full scan.
        self._scan_requests: queue.SimpleQueue[Collection[str] | None] = queue.SimpleQueue()
        self._pending: dict[str, _PendingChange] = {}
        self._next_full_scan_at = 0.0

    def start(self) -> None:
        for target in (self._forward_notifications, self._process_changes):
            threading.Thread(target=target, name=f"watch {self.trigger.name}", daemon=True).start()

    def stop(self) -> None:
        self._stop_event.set()
        self._scan_requests.put(())

    def scan_paths(self, within: Collection[str] | None = None) -> None:
        """Compare the files at or under the paths `within`, or by default all, with the checkpoint."""
        if within is not None and not within:
            return
        cpu_start = time.thread_time()
        previous, current = watched_files.load_checkpoint(self.trigger.id, within), self._tree.scan(within)
        pending_paths = self._pending.keys() if within is None else self._pending.keys() & within
        for path in previous.keys() | current.keys() | pending_paths:
            file_stat, old_stat = current.get(path), previous.get(path)
            if file_stat == old_stat or not has_changed(file_stat, old_stat):
                self._pending.pop(path, None)
            elif file_stat or self._tree.covers(path):
                self._record_change(path, file_stat)
        if within is None:
            interval = (time.thread_time() - cpu_start) / _FULL_SCAN_CPU_FRACTION
            self._next_full_scan_at = time.monotonic() + max(interval, _MIN_FULL_SCAN_INTERVAL_SECONDS)

    def _process_changes(self) -> None:
        while not self._stop_event.is_set():
            try:
                self.scan_paths(self._wait_for_scan())
                self._commit_due_changes()
            except Exception as error:
                is_unexpected = not isinstance(error, Bot0Error)
                _logger.warning("Watching for %s: %s", self.trigger.name, error, exc_info=is_unexpected)
                self._next_full_scan_at = 0
                self._stop_event.wait(_RETRY_SECONDS)

    def _wait_for_scan(self) -> set[str] | None:
        """Block until a scan or a change is due. Return the paths to scan, or None for a full scan."""
        wake_at = min([self._next_full_scan_at, *(pending.due_at for pending in self._pending.values())])
        requests = []
        with suppress(queue.Empty):
            requests.append(self._scan_requests.get(timeout=max(wake_at - time.monotonic(), 0)))
            while True:
                requests.append(self._scan_requests.get_nowait())
        paths = {path for request in requests for path in request or ()}
        is_full_scan_due = time.monotonic() >= self._next_full_scan_at
        return None if is_full_scan_due or None in requests or len(paths) >= _OVERFLOW_PATH_COUNT else paths

    def _record_change(self, path: str, file_stat: FileStat | None) -> None:
        earlier, now = self._pending.get(path), time.monotonic()
        if earlier and not has_changed(file_stat, earlier.change.file_stat):
            return
        # Only the first content of a file that was empty starts a new deadline.
        if earlier and (is_empty(file_stat) or not earlier.was_empty):
            deadline, was_empty = earlier.deadline, earlier.was_empty
        else:
            was_empty = is_empty(file_stat)
            deadline = now + (self._empty_file_timeout if was_empty else self._max_wait_seconds)
        changed_at = time.time()
        with suppress(OSError):
            changed_at = Path(path).stat().st_ctime
        due_at = min(now + self._debounce_seconds, deadline)
        self._pending[path] = _PendingChange(Change(file_stat, changed_at), due_at, deadline, was_empty)

    def _commit_due_changes(self) -> None:
        now = time.monotonic()
        if min((pending.due_at for pending in self._pending.values()), default=math.inf) > now:
            return
        # The two paths of a move are recorded a moment apart, and must be committed together.
        cutoff = now + 2 * _NOTIFICATION_STEP_MS / 1000
        due = {path: pending for path, pending in self._pending.items() if pending.due_at <= cutoff}
        changes = {path: pending.change for path, pending in due.items()}
        overdue_paths = {path for path, pending in due.items() if pending.due_at >= pending.deadline}
        unstable_paths = set(checkpoint.commit_changes(self.trigger, self._tree, changes, overdue_paths))
        for path in due.keys() - unstable_paths:
            del self._pending[path]
        for path in unstable_paths:
            # A file that is still empty waits for its deadline. Any change makes it due after the debounce.
            due[path].due_at = due[path].deadline
            try:
                self._record_change(path, read_file_stat(path))
            except OSError:
                del self._pending[path]

    def _forward_notifications(self) -> None:
        """Request a scan for each OS notification. Resubscribe when a root directory is replaced."""
        from watchfiles import watch

        while not self._stop_event.is_set():
            directories = self._identify_directories()
            has_directory_root = any(Path(root).is_dir() for root in self._tree.roots)
            try:
                batches = watch(
                    *directories,
                    watch_filter=None,
                    debounce=5 * _NOTIFICATION_STEP_MS,
                    step=_NOTIFICATION_STEP_MS,
                    stop_event=self._stop_event,
                    rust_timeout=1000,
                    yield_on_timeout=True,
                    recursive=self._tree.source.watch_recursive and has_directory_root,
                    ignore_permission_denied=True,
                )
                for index, batch in enumerate(batches):
                    # The first full scan finds what changed before the subscription began.
                    self._scan_requests.put({path for _, path in batch} if index else None)
                    if self._identify_directories() != directories:
                        break
            except RuntimeError:
                # watchfiles raises this for a file name that is not UTF-8.
                self._stop_event.wait(0.2)
            except OSError as error:
                _logger.warning("No notifications for %s, so it only scans: %s", self.trigger.name, error)
                self._stop_event.wait(60)

    def _identify_directories(self) -> dict[str, tuple[int, int]]:
        """Return the device and inode of each directory to subscribe to, by path."""
        identities = {}
        for root in map(Path, self._tree.roots):
            with suppress(OSError):
                directory = root.parent if root.is_file() else root
                result = directory.stat()
                identities[str(directory)] = result.st_dev, result.st_ino
        return identities
