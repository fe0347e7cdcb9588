"""Starts a process that cannot access some paths: with Landlock on Linux, with sandbox-exec on macOS."""

import ctypes
import errno
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from bot0_dagster.config import get_settings, read_supervisor_info
from bot0_dagster.system.subprocesses import SpawnFunction

_PR_CAPBSET_DROP = 24
_SYS_LANDLOCK_RESTRICT_SELF = 446
# With CAP_SYS_ADMIN or CAP_PERFMON, root reads the environment of any process, Landlock or not.
_INSPECTION_CAPABILITIES = (21, 38)
# The first version of Landlock whose rules cover a connection to a Unix socket's path.
_UNIX_SOCKET_ABI = 9
_JOURNAL_DIRECTORIES = (Path("/var/log/journal"), Path("/run/log/journal"))


@cache
def get_mechanism() -> str | None:
    """Return the name of this machine's confinement mechanism, or None if it has none."""
    if sys.platform == "darwin":
        return "sandbox-exec" if shutil.which("sandbox-exec") else None
    import landlockpy

    try:
        # Under the first version, a confined process could not move a file between directories.
        return "Landlock" if landlockpy.abi_version() >= 2 else None
    except OSError:
        return None


def can_isolate_processes() -> bool:
    """Return whether a process that is given `writable` can be isolated from bot0's processes."""
    return bool(get_mechanism()) and (sys.platform == "darwin" or _has_socket_rules() or _has_seccomp())


def build_spawn_function(
    hidden: Sequence[Path], exposed: Sequence[Path], writable: Sequence[Path] | None = None
) -> SpawnFunction:
    """Return a `Popen` whose process cannot read `hidden`, except for the paths in `exposed`.

    `writable` is for code that no person has confirmed. The process then writes only there, and cannot
    connect to bot0's sockets or Dagster's UI, send signals, or read the login link that `bot0 up` printed.
    """
    if writable:
        supervisor = read_supervisor_info(get_settings().home)
        output_files = supervisor.output_files if supervisor else []
        hidden = [*hidden, *map(Path, output_files), *_JOURNAL_DIRECTORIES]
    hidden = [path.resolve() for path in hidden if path.exists()]
    spawn = {"Landlock": _spawn_with_landlock, "sandbox-exec": _spawn_with_seatbelt}.get(
        get_mechanism() or ""
    )
    return partial(spawn, hidden, exposed, writable) if spawn else subprocess.Popen


def spawn_from_confined_thread(
    confine: Callable[[], None], command: Sequence[str], **options: Any
) -> subprocess.Popen[bytes]:
    def start_confined_process() -> subprocess.Popen[bytes]:
        confine()
        return subprocess.Popen(command, **options)

    # Landlock confines the calling thread and its children permanently, so this thread is used once.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(start_confined_process).result()


def drop_capabilities(capabilities: Iterable[int]) -> None:
    """Remove `capabilities` from the programs that this thread starts. Only root has any."""
    if os.geteuid() == 0:
        for capability in capabilities:
            ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def list_paths_except(hidden: Sequence[Path], root: Path) -> Iterator[str]:
    """Landlock has only allow rules, so yield the siblings of each path from `root` down to a hidden one."""
    hidden_in_root = {path for path in hidden if path.is_relative_to(root)}
    outermost = [path for path in hidden_in_root if hidden_in_root.isdisjoint(path.parents)]
    ancestors = {parent for path in outermost for parent in path.parents if parent.is_relative_to(root)}
    excluded = {str(path) for path in (*ancestors, *outermost)}
    if not hidden_in_root:
        yield str(root)
    for directory in ancestors:
        with suppress(OSError), os.scandir(directory) as entries:
            yield from (
                entry.path for entry in entries if entry.path not in excluded and not entry.is_symlink()
            )


def build_seatbelt_command(command: Sequence[str], base: str, rules: Sequence[tuple[str, Path]]) -> list[str]:
    """Paths are passed as parameters, never as part of the profile's text. The last matching rule wins."""
    profile = f"(version 1)(allow default){base}"
    parameters = []
    for index, (rule, path) in enumerate(rules):
        profile += f'({rule} (subpath (param "P{index}")))'
        parameters += ["-D", f"P{index}={path}"]
    return ["sandbox-exec", *parameters, "-p", profile, *command]


def _spawn_with_landlock(
    hidden: Sequence[Path],
    exposed: Sequence[Path],
    writable: Sequence[Path] | None,
    command: Sequence[str],
    **options: Any,
) -> subprocess.Popen[bytes]:
    readable: list[Path | str] = [*list_paths_except(hidden, Path("/")), *exposed]
    return spawn_from_confined_thread(
        partial(_confine_current_thread, readable, writable), command, **options
    )


def _confine_current_thread(readable: Sequence[Path | str], writable: Sequence[Path] | None) -> None:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    write_access = AccessFS(0)
    for right in AccessFS if writable else ():
        write_access |= right if str(right.name).startswith(("WRITE_", "MAKE_", "REMOVE_", "TRUNCATE")) else 0
    connect_access = AccessFS.RESOLVE_UNIX if _has_socket_rules() else AccessFS.NONE
    with Ruleset(
        handled_fs=AccessFS.READ_FILE | AccessFS.REFER | write_access | connect_access,
        handled_net=AccessNet.NONE,
        scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET if writable else Scope.NONE,
    ) as rules:
        for directory in writable or ():
            rules.allow_path(directory, write_access if directory.is_dir() else AccessFS.WRITE_FILE)
        rules.allow_path("/", AccessFS.REFER)
        # Through another socket, such as that of systemd or Docker, it could start an unconfined process.
        read_access = AccessFS.READ_FILE if writable else AccessFS.READ_FILE | connect_access
        for path in readable:
            with suppress(OSError):
                rules.allow_path(path, read_access)
        drop_capabilities(_INSPECTION_CAPABILITIES)
        rules.restrict()
    if writable:
        ruleset_fd = _open_port_ruleset(get_settings().ui_port)
        # `Ruleset.restrict` works only once.
        if ctypes.CDLL(None, use_errno=True).syscall(_SYS_LANDLOCK_RESTRICT_SELF, ruleset_fd, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if not connect_access and _has_seccomp():
            _deny_unix_sockets()


@cache
def _open_port_ruleset(blocked_port: int) -> int:
    """Return the file descriptor of a ruleset that blocks one port.

    Landlock has only allow rules, so this needs one for each other port, which is too slow to repeat.
    """
    from landlockpy import AccessFS, AccessNet, Ruleset

    with Ruleset(handled_fs=AccessFS.REFER, handled_net=AccessNet.CONNECT_TCP) as rules:
        rules.allow_path("/", AccessFS.REFER)
        for port in {*range(1, 65536)} - {blocked_port}:
            rules.allow_port(port, AccessNet.CONNECT_TCP)
        return os.dup(rules.fileno())


def _has_socket_rules() -> bool:
    import landlockpy

    return landlockpy.abi_version() >= _UNIX_SOCKET_ABI


def _has_seccomp() -> bool:
    try:
        import pyseccomp  # noqa: F401 (it raises without libseccomp)
    except ImportError, OSError, RuntimeError:
        return False
    return True


def _deny_unix_sockets() -> None:
    """`socketpair` is allowed: asyncio and Node.js need it, and a connected stream cannot be redirected."""
    import pyseccomp

    syscall_filter, deny_action = pyseccomp.SyscallFilter(pyseccomp.ALLOW), pyseccomp.ERRNO(errno.EACCES)
    # The kernel ignores the upper half of the register.
    syscall_filter.add_rule(
        deny_action, "socket", pyseccomp.Arg(0, pyseccomp.MASKED_EQ, 0xFFFFFFFF, socket.AF_UNIX)
    )
    syscall_filter.add_rule(deny_action, "io_uring_setup")
    syscall_filter.load()


def _spawn_with_seatbelt(
    hidden: Sequence[Path],
    exposed: Sequence[Path],
    writable: Sequence[Path] | None,
    command: Sequence[str],
    **options: Any,
) -> subprocess.Popen[bytes]:
    rules = [("deny file-read-data", path) for path in hidden]
    rules += [("allow file-read-data", path) for path in exposed]
    rules += [("allow file-write*", path) for path in writable or ()]
    rules += [("deny network-outbound", path) for path in hidden]
    isolation = (
        "(deny file-write* signal)(allow signal (target same-sandbox))"
        f'(deny network-outbound (remote tcp "localhost:{get_settings().ui_port}"))'
    )
    return subprocess.Popen(build_seatbelt_command(command, isolation if writable else "", rules), **options)
