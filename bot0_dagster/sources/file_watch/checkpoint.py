"""Updates a watch's checkpoint: at a deploy, together with its events, and for its agent's own writes."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from bot0_dagster.db import database, events, triggers, watched_files
from bot0_dagster.db.watched_files import FileStat
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.sources.file_watch.file_events import Change, assign_depths, classify_changes
from bot0_dagster.sources.file_watch.tree import WatchedTree, has_changed, is_empty, read_file_stat


def seed_checkpoint(trigger: Trigger, previous: Trigger | None) -> None:
    """Record the existing files as seen, except those that the `previous` definition already covered."""
    database.extend_idle_timeout()
    tree = WatchedTree(trigger)
    old_tree = WatchedTree(previous) if previous and previous.type == trigger.type else None
    uncovered_paths = (path for path in watched_files.load_checkpoint(trigger.id) if not tree.covers(path))
    added = {path: item for path, item in tree.scan().items() if not (old_tree and old_tree.covers(path))}
    watched_files.save_checkpoint(trigger.id, dict.fromkeys(uncovered_paths) | added)


def commit_changes(
    trigger: Trigger, tree: WatchedTree, changes: Mapping[str, Change], overdue_paths: Collection[str]
) -> list[str]:
    """Store the events of `changes` and the new checkpoint in one transaction.

    Return the paths that were left out because they changed again or are still empty. A path in
    `overdue_paths` is never left out.
    """
    with database.transaction():
        database.extend_idle_timeout()
        current = triggers.lock_trigger(trigger.id)
        if not current or current.source != tree.source:
            return []
        previous = watched_files.load_checkpoint(trigger.id, changes)
        stable, unstable_paths = _recheck_changes(tree, changes, previous, overdue_paths)
        watched_files.save_checkpoint(trigger.id, {path: change.file_stat for path, change in stable.items()})
        event_types = tree.source.watch_events
        if "modified" not in event_types:
            # The content of a file that was empty past its timeout must still be reported, as `created`.
            previous = {
                path: old for path, old in previous.items() if not _is_first_content(old, stable.get(path))
            }
        if file_events := [
            item for item in classify_changes(stable, previous) if item.event.type in event_types
        ]:
            events.insert_events(trigger.id, list(assign_depths(current, file_events)))
            fire_count, now = current.fire_count + len(file_events), triggers.get_database_time()
            triggers.update_trigger(trigger.id, fire_count=fire_count, last_fired_at=now)
    return unstable_paths


@contextmanager
def ignore_own_write(trigger_id: UUID, paths: Sequence[Path]) -> Iterator[None]:
    """Record the block's writes to `paths` as seen. Any other change, before or after it, still fires."""
    with database.transaction():
        database.extend_idle_timeout()
        trigger = triggers.lock_trigger(trigger_id)
        tree = WatchedTree(trigger) if trigger and trigger.type == "watch" else None
        covered_paths = [path for path in map(str, paths) if tree and tree.covers(path)]
        previous = watched_files.load_checkpoint(trigger_id, covered_paths)
        seen_paths = [
            path for path in covered_paths if not has_changed(read_file_stat(path), previous.get(path))
        ]
        yield
        for path in seen_paths:
            # Another write in the same tick of the file system's clock must not get the same time.
            with suppress(OSError):
                result = Path(path).stat()
                os.utime(path, ns=(result.st_atime_ns, result.st_mtime_ns - 1))
        watched_files.save_checkpoint(trigger_id, {path: read_file_stat(path) for path in seen_paths})


def _recheck_changes(
    tree: WatchedTree,
    changes: Mapping[str, Change],
    previous: Mapping[str, FileStat],
    overdue_paths: Collection[str],
) -> tuple[dict[str, Change], list[str]]:
    """Return the changes that are ready to commit, and the paths of those that are not yet stable."""
    stable, unstable_paths = {}, []
    # A file that was already empty, and has only been moved or touched, awaits no content.
    empty_inodes = {file_stat.inode for file_stat in previous.values() if is_empty(file_stat)}
    for path, change in changes.items():
        with suppress(OSError):
            file_stat = read_file_stat(path)
            awaits_content = file_stat and is_empty(file_stat) and file_stat.inode not in empty_inodes
            if (awaits_content or has_changed(file_stat, change.file_stat)) and path not in overdue_paths:
                unstable_paths.append(path)
            elif has_changed(file_stat, previous.get(path)) and (
                file_stat or not tree.is_unreachable(path, previous[path])
            ):
                stable[path] = replace(change, file_stat=file_stat)
    return stable, unstable_paths


def _is_first_content(previous: FileStat, change: Change | None) -> bool:
    return is_empty(previous) and bool(change and change.file_stat and change.file_stat.size)
