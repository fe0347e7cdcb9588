"""The sandbox of an agent's commands: the trigger's paths, the system's programs, and no network."""

import errno
import glob
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from bot0_dagster.system import sandbox

PATH = "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin"

# The paths that programs need in order to run. The rest of /etc may contain keys.
_SYSTEM_PATH_PATTERNS = (
    *("/bin", "/sbin", "/lib*", "/usr/bin", "/usr/sbin", "/usr/lib*", "/usr/share", "/usr/include"),
    *("/usr/local/bin", "/usr/local/lib*", "/usr/local/share", "/dev/zero", "/dev/random", "/dev/urandom"),
    *(
        "/etc/ld.so.*",
        "/etc/alternatives",
        "/etc/passwd",
        "/etc/group",
        "/etc/nsswitch.conf",
        "/etc/localtime",
    ),
    *("/etc/locale.*", "/etc/fonts", "/etc/mime.types", "/etc/magic", "/etc/python*", "/etc/ssl/openssl.cnf"),
    *("/System", "/Library/Developer", "/opt/homebrew/bin", "/opt/homebrew/Cellar", "/private/var/db/dyld"),
)
# Landlock covers neither every socket nor a file's mode. A process outside its group could not be killed.
_FORBIDDEN_CALLS = (
    *("socket", "socketcall", "io_uring_setup", "setsid", "keyctl", "request_key"),
    *("chmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchownat", "setxattr", "lsetxattr"),
)
# Root owns the system's programs, so it could change them through a descriptor that is open for reading.
_FORBIDDEN_TO_ROOT = ("fchmod", "fchown", "fsetxattr")


@cache
def is_available() -> bool:
    if sys.platform == "darwin":
        return bool(sandbox.get_mechanism())
    try:
        import landlockpy
        import pyseccomp  # noqa: F401 (it raises without libseccomp)
    except ImportError, OSError, RuntimeError:
        return False
    # Before version 3, Landlock let any file be truncated.
    return bool(sandbox.get_mechanism()) and landlockpy.abi_version() >= 3


@dataclass(frozen=True, kw_only=True)
class SandboxConfig:
    roots: Sequence[Path]
    temporary_directory: Path
    hidden_paths: Sequence[Path]
    read_only_paths: Sequence[Path]
    may_delete: bool
    # If given, the command writes to `roots` only through the broker that this function installs.
    intercept_writes: Callable[[], None] | None = None

    def list_writable_paths(self) -> list[Path]:
        """Return the files and directory trees that the command may change."""
        protected_paths = [*self.hidden_paths, *self.read_only_paths]
        roots = (root for root in self.roots if not any(map(root.is_relative_to, self.read_only_paths)))
        return [Path(path) for root in roots for path in sandbox.list_paths_except(protected_paths, root)]

    def spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        if sys.platform == "darwin":
            return subprocess.Popen(
                sandbox.build_seatbelt_command(command, *self._build_seatbelt_rules()), **options
            )
        confine = partial(self._confine_current_thread, options["process_group"])
        return sandbox.spawn_from_confined_thread(confine, command, **options)

    def _confine_current_thread(self, process_group: int) -> None:
        import pyseccomp
        from landlockpy import AccessFS as Access
        from landlockpy import Ruleset, Scope

        read = Access.READ_FILE | Access.EXECUTE
        write = Access.WRITE_FILE | Access.TRUNCATE
        create = Access.MAKE_REG | Access.MAKE_DIR
        delete = Access.REMOVE_FILE | Access.REMOVE_DIR | Access.REFER
        with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:

            def allow_path(
                path: Path | str, file_access: Access, directory_access: Access = Access.NONE
            ) -> None:
                with suppress(OSError):
                    rules.allow_path(
                        path, file_access | directory_access if Path(path).is_dir() else file_access
                    )

            for root in (*_list_system_paths(), *self.roots):
                allow_path(root, Access.NONE, Access.READ_DIR)
                for path in sandbox.list_paths_except(self.hidden_paths, root):
                    allow_path(path, read)
            direct_write = Access.NONE if self.intercept_writes else write
            for writable in self.list_writable_paths():
                allow_path(writable, read | direct_write, create | delete if self.may_delete else create)
            allow_path(self.temporary_directory, read | write, Access.READ_DIR | create | delete)
            allow_path(os.devnull, read | write)
            sandbox.drop_capabilities(range(64))
            rules.restrict()

        syscall_filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        for name in (*_FORBIDDEN_CALLS, *(_FORBIDDEN_TO_ROOT if os.geteuid() == 0 else ())):
            with suppress(OSError, ValueError):
                syscall_filter.add_rule(pyseccomp.ERRNO(errno.EPERM), name)
        syscall_filter.add_rule(
            pyseccomp.ERRNO(errno.EPERM), "setpgid", pyseccomp.Arg(1, pyseccomp.NE, process_group)
        )
        syscall_filter.load()
        if self.intercept_writes:
            self.intercept_writes()

    def _build_seatbelt_rules(self) -> tuple[str, list[tuple[str, Path]]]:
        base = "(deny network* mach-lookup appleevent-send signal file-read-data file-write*)"
        base += '(allow signal (target same-sandbox))(allow file-read-data (literal "/"))'
        rules = [("allow file-read-data", path) for path in _list_system_paths()]
        rules += [("allow file-read-data file-write*", path) for path in (*self.roots, Path(os.devnull))]
        hidden_inside_roots = [
            path for path in self.hidden_paths if not any(path in root.parents for root in self.roots)
        ]
        rules += [("deny file-read-data file-write*", path) for path in hidden_inside_roots]
        rules += [("deny file-write*", path) for path in self.read_only_paths]
        rules += [] if self.may_delete else [("deny file-write-unlink", path) for path in self.roots]
        return base, [*rules, ("allow file-read-data file-write*", self.temporary_directory)]


@cache
def _list_system_paths() -> list[Path]:
    return sorted(
        {Path(match).resolve() for pattern in _SYSTEM_PATH_PATTERNS for match in glob.glob(pattern)}  # noqa: PTH207
    )
