"""The private directory that holds the Unix sockets of the code servers."""

import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from bot0_dagster.errors import Bot0Error

# A socket's path has at most 103 bytes on macOS, and gRPC parses it as a URI.
_USABLE_DIRECTORY = re.compile(r"[\w ./-]{1,85}", re.ASCII)


class SocketDirectory:
    """If `directory` is unusable in a socket address, the addresses go through a symlink in /tmp."""

    def __init__(self, directory: Path) -> None:
        self._directory = self._alias = directory
        if not _USABLE_DIRECTORY.fullmatch(str(directory)):
            self._alias = Path("/tmp", f"bot0-{secrets.token_hex(8)}")
        self.restore_alias()

    def get_path(self, daemon_id: UUID) -> Path:
        return self._alias / f"{daemon_id.hex[:8]}.sock"

    def restore_alias(self) -> None:
        """Create the symlink, also after a cleaner of /tmp has removed it."""
        if self._alias != self._directory:
            if not os.path.lexists(self._alias):
                self._alias.symlink_to(self._directory)
            if self._alias.lstat().st_uid != os.geteuid():
                raise Bot0Error(f"Another account has replaced {self._alias}. Start bot0 again.")

    def close(self) -> None:
        if self._alias != self._directory:
            with suppress(OSError):
                self._alias.unlink()


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(path)) == 0
