"""The reply that a fork of the detector server sends for each poll."""

import json
from dataclasses import asdict, dataclass

from bot0_dagster.models.poll import PollFailure

# A fork exits if no poll arrives for this long.
IDLE_TIMEOUT_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class DetectorReply:
    """Sent as JSON. The fork parses outside content, so its client never unpickles what it sends."""

    stdout: str
    log: str
    failure: PollFailure | None
    filtered_count: int
    # The fork waits for another poll on the same connection.
    is_reusable: bool

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> DetectorReply:
        values = json.loads(data)
        return cls(**values | {"failure": values["failure"] and PollFailure(**values["failure"])})
