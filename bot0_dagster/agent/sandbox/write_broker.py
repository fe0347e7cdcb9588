"""Opens files for writing on behalf of a sandboxed command, once the journal has recorded them.

Landlock denies the command every write to the trigger's paths, and seccomp passes each such system call to
this broker. So a command that changes a path between the check and the call gains nothing.
"""

import errno
import os
import queue
import select
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Self

from bot0_dagster.agent.sandbox.seccomp_listener import (
    OVERWRITING_CALLS,
    SystemCall,
    install_filter,
    receive_call,
)
from bot0_dagster.agent.sandbox.shell_sandbox import SandboxConfig
from bot0_dagster.agent.undo.file_journal import Journal

_MAX_APPENDERS = 32


class WriteBroker:
    """Serves one command, on a thread of its own, while the block lasts."""

    def __init__(self, journal: Journal, config: SandboxConfig, stop_command: threading.Event) -> None:
        self._journal, self._config, self._stop_command = journal, config, stop_command
        self._writable = set(config.list_writable_paths())
        self._listeners: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve_calls, name="write broker", daemon=True)
        self._is_closed = False
        # Copies of the latest descriptors that the command has opened for appending.
        self._appenders: deque[tuple[Path, int]] = deque()
        # Why a change could not be recorded. The command is then stopped.
        self.error: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._listeners.put(None)
        self._thread.join()
        self._record_append_ends()
        self._close_appenders(keep_count=0)

    def intercept_current_thread(self) -> None:
        """Pass the writes of the calling thread, and of the processes that it starts, to this broker."""
        self._listeners.put(install_filter())

    def _serve_calls(self) -> None:
        if (listener := self._listeners.get()) is None:
            return
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        try:
            while not self._is_closed:
                for _, events in poller.poll(50):
                    if not events & select.POLLIN:
                        return
                    # The caller may be killed at any moment, which voids its notification.
                    with suppress(OSError):
                        self._serve_call(receive_call(listener))
        finally:
            os.close(listener)

    def _serve_call(self, call: SystemCall) -> None:
        try:
            self._handle_call(call)
        except OSError as error:
            call.send_result(error.errno or errno.EIO)
        except Exception as error:
            self.error = self.error or error
            self._stop_command.set()
            call.send_result(errno.EPERM)

    def _handle_call(self, call: SystemCall) -> None:
        if self.error:
            raise self.error
        self._record_append_ends()
        paths = call.read_paths()
        if call.name == "flock":
            # A copy of the command's descriptor would keep its lock held.
            self._close_appenders(keep_count=0, is_end_known=False)
        elif call.name.startswith(("unlink", "rename")):
            self._record_removal(*(path.parent.resolve() / path.name for path in paths))
        elif paths and self._may_write_file(call, path := paths[0].resolve()):
            self._write_file(call, path)
            return
        elif call.name in OVERWRITING_CALLS:
            # The command could swap the descriptor after a check, so any open file may be the target.
            for change in self._journal.open_changes:
                if change.kind == "append":
                    self._journal.record_replace(change.path)
        call.resume_call()

    def _may_write_file(self, call: SystemCall, path: Path) -> bool:
        if call.name == "ftruncate":
            return self._journal.get_open_kind(path) == "replace" and path.is_file()
        return self._is_writable(path) and (path.is_file() or not path.exists())

    def _record_removal(self, source: Path, destination: Path | None = None) -> None:
        """Landlock decides these calls. It allows them only if the owner has pre-approved deleting."""
        if not (self._config.may_delete and self._is_writable(destination or source)):
            return
        is_directory = destination and source.is_dir() and not source.is_symlink()
        for name in [file.relative_to(source) for file in source.rglob("*")] if is_directory else [Path()]:
            if not destination:
                self._journal.record_replace(source, may_lose_content=True)
            elif self._is_writable(source):
                self._journal.record_move(source / name, destination / name)
            else:
                self._journal.record_replace(destination / name)

    def _record_append_ends(self) -> None:
        """A descriptor's offset is the end of the command's last write. What follows is another program's."""
        for path, descriptor in self._appenders:
            self._journal.set_append_end(path, os.lseek(descriptor, 0, os.SEEK_CUR))

    def _close_appenders(self, keep_count: int, is_end_known: bool = True) -> None:
        while len(self._appenders) > keep_count:
            path, descriptor = self._appenders.popleft()
            os.close(descriptor)
            if not is_end_known:
                self._journal.set_append_end(path, None)

    def _write_file(self, call: SystemCall, path: Path) -> None:
        if call.name.endswith("truncate"):
            self._journal.record_replace(path)
            os.truncate(path, call.arguments[1])
            call.send_result()
            return
        flags, mode = call.get_open_options()
        is_append = flags & (os.O_ACCMODE | os.O_APPEND | os.O_TRUNC) == os.O_WRONLY | os.O_APPEND
        if is_append:
            self._journal.record_append(path)
        else:
            self._journal.record_replace(path)
        descriptor = os.open(path, flags & ~os.O_TRUNC | os.O_NOFOLLOW, mode)
        try:
            if Path(f"/proc/self/fd/{descriptor}").readlink() != path:
                raise PermissionError(errno.EACCES, "A directory of the path became a symbolic link.")
            if flags & os.O_TRUNC:
                os.ftruncate(descriptor, 0)
            call.send_descriptor(descriptor, flags)
            if is_append:
                self._appenders.append((path, os.dup(descriptor)))
                self._close_appenders(keep_count=_MAX_APPENDERS, is_end_known=False)
        finally:
            os.close(descriptor)

    def _is_writable(self, path: Path) -> bool:
        return not (
            self._writable.isdisjoint([path, *path.parents])
            or path.is_relative_to(self._config.temporary_directory)
        )
