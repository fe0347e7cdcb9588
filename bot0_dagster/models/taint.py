"""What an event's agent has read. With both kinds, a third party could direct it to disclose local data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Taint:
    """Each field names the first source of its kind, or is None if there has been none."""

    outside_source: str | None = None
    local_source: str | None = None

    @classmethod
    def from_source(cls, source: str, *, is_outside: bool, is_local: bool) -> Taint:
        return cls(source if is_outside else None, source if is_local else None)

    def __or__(self, other: Taint) -> Taint:
        return Taint(self.outside_source or other.outside_source, self.local_source or other.local_source)

    def describe_risk(self) -> str | None:
        if not (self.outside_source and self.local_source):
            return None
        return (
            f"it has outside content (from {self.outside_source}) and local data (from {self.local_source})"
        )
