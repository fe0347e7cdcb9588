"""Detects the conditions under which a failed poll says nothing about its source."""

import math
import socket
import time

RESUME_GRACE_SECONDS = 60
_MIN_SUSPEND_SECONDS = 10
# Addresses reserved for documentation, which only a default route matches.
_EXTERNAL_ADDRESSES = ((socket.AF_INET, "203.0.113.1"), (socket.AF_INET6, "2001:db8::1"))

_clock_offset = time.time() - time.monotonic()
_resumed_at = -math.inf


def has_just_resumed() -> bool:
    """Return whether the machine has just resumed from suspend, during which the monotonic clock stops.

    The resume is dated at the first call after it, so each poll calls this as it starts.
    """
    global _clock_offset, _resumed_at
    offset = time.time() - time.monotonic()
    if offset - _clock_offset > _MIN_SUSPEND_SECONDS:
        _resumed_at = time.monotonic()
    _clock_offset = offset
    return time.monotonic() - _resumed_at < RESUME_GRACE_SECONDS


def is_offline() -> bool:
    """Return whether there is no default route. Connecting a UDP socket looks it up, and sends nothing."""
    for family, address in _EXTERNAL_ADDRESSES:
        try:
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect((address, 9))
        except OSError:
            continue
        return False
    return True
