"""A polled trigger's state, which each poll passes to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot0_dagster.common import exact_json, limits
from bot0_dagster.common.exact_json import Json, Scrubber
from bot0_dagster.errors import Bot0Error


@dataclass(frozen=True)
class State:
    """JSONB reorders keys and rejects NUL, so the row holds the exact text beside it."""

    text: str
    jsonb: str

    @classmethod
    def from_value(cls, value: Json, label: str, secrets: Sequence[str] = ()) -> State:
        """Validate `value`. `label` is the subject of any error message."""
        if not isinstance(value, dict):
            raise Bot0Error(f"{label} must be a JSON object, such as {{}}.")
        scrubber = Scrubber(secrets)
        jsonb = exact_json.dumps(scrubber.scrub(value))
        if scrubber.saw_secret:
            raise Bot0Error(f"{label} holds the value of a secret, and state is shown in Dagster.")
        text = exact_json.dumps(value, ascii_only=True) if scrubber.note else jsonb
        if len(text.encode()) > limits.STATE_BYTES:
            raise Bot0Error(f"{label} is over the state limit of {limits.STATE_BYTES // limits.MB} MB.")
        return cls(text, jsonb)

    @classmethod
    def parse(cls, text: str, label: str) -> State:
        return cls.from_value(exact_json.parse_json(text, label), label)


EMPTY_STATE = State("{}", "{}")
