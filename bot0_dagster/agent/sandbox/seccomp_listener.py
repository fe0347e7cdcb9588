"""Intercepts the system calls with which a process can change a file, through seccomp notifications."""

import ctypes
import errno
import fcntl
import os
import re
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# From linux/seccomp.h: the ioctls of a listener, and the structure that each takes.
_RECEIVE, _NOTIFICATION = 0xC0502100, struct.Struct("QIIiIQ6Q")
_SEND, _RESPONSE = 0xC0182101, struct.Struct("QqiI")
_ADD_DESCRIPTOR, _DESCRIPTOR = 0x40182103, struct.Struct("QIIII")
_SET_MODE_FILTER = 1
_NEW_LISTENER, _WAIT_KILLABLE_RECV = 1 << 3, 1 << 5
_CONTINUE = 1
_ADD_AND_SEND = 2
_AT_FDCWD = -100
_PR_SET_NO_NEW_PRIVS = 38
_PATH_BYTES = 4096

# For each call, the indexes of each path's arguments: its directory descriptor, if any, and its name.
_PATH_ARGUMENTS: dict[str, list[tuple[int | None, int]]] = {
    **{name: [(None, 0)] for name in ("open", "creat", "truncate", "unlink")},
    **{name: [(0, 1)] for name in ("openat", "unlinkat")},
    **{name: [(0, 1), (2, 3)] for name in ("renameat", "renameat2")},
    "rename": [(None, 0), (None, 1)],
}
_FLAGS_INDEX = {"open": 1, "openat": 2}
# These let a descriptor that is open for appending overwrite. For fcntl, only F_SETFL without O_APPEND does.
OVERWRITING_CALLS = ("ftruncate", "fallocate", "pwritev2", "fcntl")
# Their arguments are in memory, where a filter cannot check them. Programs fall back to the older calls.
_UNSUPPORTED_CALLS = ("openat2", "io_setup")
_OWN_PROCESS = re.compile(r"^/proc/(?:thread-)?self/|^/dev/(?=fd/)")
_STANDARD_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


@dataclass(frozen=True)
class SystemCall:
    listener: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def send_result(self, error_number: int = 0) -> None:
        """End the call without running it."""
        fcntl.ioctl(self.listener, _SEND, bytearray(_RESPONSE.pack(self.id, 0, -error_number, 0)))

    def send_descriptor(self, descriptor: int, flags: int) -> None:
        """End the call with a copy of `descriptor` as its result."""
        request = _DESCRIPTOR.pack(self.id, _ADD_AND_SEND, descriptor, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, bytearray(request))

    def resume_call(self) -> None:
        """Let the kernel run the call, under the sandbox's other rules."""
        fcntl.ioctl(self.listener, _SEND, bytearray(_RESPONSE.pack(self.id, 0, 0, _CONTINUE)))

    def read_paths(self) -> list[Path]:
        if self.name == "ftruncate":
            return [Path(f"/proc/{self.pid}/fd/{self.arguments[0]}")]
        return [self._read_path(*indexes) for indexes in _PATH_ARGUMENTS.get(self.name, [])]

    def get_open_options(self) -> tuple[int, int]:
        """Return the flags and the mode with which an `open`, `openat` or `creat` opens its file."""
        if self.name == "creat":
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_TRUNC, self.arguments[1]
        else:
            flags, mode = self.arguments[_FLAGS_INDEX[self.name] :][:2]
        umask = re.findall(r"Umask:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text("latin-1"))[-1]
        return flags & 0x7FFFFFFF, mode & 0o777 & ~int(umask, 8)

    def _read_path(self, directory_index: int | None, name_index: int) -> Path:
        with Path(f"/proc/{self.pid}/mem").open("rb", buffering=0) as memory:
            raw_name = os.pread(memory.fileno(), _PATH_BYTES, self.arguments[name_index]).partition(b"\0")[0]
        name = os.fsdecode(raw_name)
        if name.endswith("/") and self.name.startswith(("open", "creat")):
            raise IsADirectoryError(errno.EISDIR, "A name that ends in a slash cannot be opened for writing.")
        name = _OWN_PROCESS.sub(f"/proc/{self.pid}/", _STANDARD_STREAMS.get(name, name))
        descriptor = (
            _AT_FDCWD if directory_index is None else ctypes.c_int(self.arguments[directory_index]).value
        )
        directory = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        return Path(f"/proc/{self.pid}/{directory}", name)


@cache
def is_supported() -> bool:
    """False on macOS, under a seccomp listener of a container's, or where ptrace is restricted to root."""

    def probe_filter() -> None:
        ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        os.close(install_filter())

    ptrace_scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    with suppress(ImportError, OSError, RuntimeError), ThreadPoolExecutor(1) as thread:
        _compile_filter()
        thread.submit(probe_filter).result()
        return not ptrace_scope.exists() or int(ptrace_scope.read_text()) <= 1
    return False


def receive_call(listener: int) -> SystemCall:
    buffer = bytearray(_NOTIFICATION.size)
    fcntl.ioctl(listener, _RECEIVE, buffer)
    call_id, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer)
    return SystemCall(listener, call_id, pid, _get_call_names()[number], tuple(arguments))


def install_filter() -> int:
    """Return the listener's descriptor. libseccomp would keep only one listener for the whole process."""
    import pyseccomp

    program = ctypes.create_string_buffer(_compile_filter(), len(_compile_filter()))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(program))
    number = pyseccomp.resolve_syscall(pyseccomp.system_arch(), "seccomp")
    libc = ctypes.CDLL(None, use_errno=True)
    listener: int = libc.syscall(number, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE_RECV, header)
    if listener < 0:
        raise OSError(ctypes.get_errno(), "Cannot install the seccomp filter")
    return listener


@cache
def _compile_filter() -> bytes:
    import pyseccomp
    from pyseccomp import MASKED_EQ, NOTIFY, Arg

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in _get_call_names().values():
        if name in _FLAGS_INDEX:
            for access in (os.O_WRONLY, os.O_RDWR):
                rules.add_rule(NOTIFY, name, Arg(_FLAGS_INDEX[name], MASKED_EQ, os.O_ACCMODE, access))
        elif name == "fcntl":
            rules.add_rule(
                NOTIFY, name, Arg(1, MASKED_EQ, 0xFFFFFFFF, fcntl.F_SETFL), Arg(2, MASKED_EQ, os.O_APPEND, 0)
            )
        else:
            rules.add_rule(NOTIFY, name)
    for name in _UNSUPPORTED_CALLS:
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), name)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


@cache
def _get_call_names() -> dict[int, str]:
    """Return the intercepted calls that this architecture has, by number."""
    import pyseccomp

    names = (*_PATH_ARGUMENTS, *OVERWRITING_CALLS, "flock")
    numbers = {name: pyseccomp.resolve_syscall(pyseccomp.system_arch(), name) for name in names}
    return {number: name for name, number in numbers.items() if number >= 0}
