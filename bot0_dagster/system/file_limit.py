"""The process's limit on open files."""

import resource

# The highest soft limit that every macOS accepts.
_OPEN_FILES = 10_240


def raise_open_file_limit() -> None:
    """Raise the soft limit, since stalled connections or polls would exhaust the usual 256 or 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < _OPEN_FILES:
        new_limit = _OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(_OPEN_FILES, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
