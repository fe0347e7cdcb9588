"""The interface of a webhook scheme, and the HMAC helpers that schemes share."""

import hmac
import math
import secrets
import time
from abc import ABC, abstractmethod

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery

TIMESTAMP_TOLERANCE_SECONDS = 300
SECRET_BYTES = 32


class Scheme(ABC):
    """How one kind of sender authenticates a delivery and identifies its event."""

    # If true, bot0 cannot generate the secret, so the trigger needs `--secret-env`.
    is_secret_issued_by_sender = False
    # If false, the event type is in a header, so `bot0 test --payload` cannot infer it.
    is_event_type_in_payload = True

    @abstractmethod
    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        """Return whether the raw body was sent by a holder of `secret`. Compare in constant time."""

    @abstractmethod
    def get_delivery_id(self, delivery: Delivery) -> Json:
        """Return the value that every redelivery of the event shares, or None."""

    def get_event_type(self, delivery: Delivery) -> Json:
        return delivery.get_field("type")

    def build_handshake_response(self, delivery: Delivery) -> dict[str, Json] | None:
        """Return the response body if `delivery` only tests the endpoint, and so creates no event."""
        return None

    def generate_secret(self) -> str:
        return secrets.token_hex(SECRET_BYTES)


def compute_hmac(key: bytes, body: bytes, prefix: str = "") -> bytes:
    """Return the HMAC-SHA256 of `prefix` followed by `body`."""
    # Unlike `hmac.digest`, this keeps the GIL for a small body. Regaining it takes longer than the hash.
    mac = hmac.new(key, prefix.encode(), "sha256")
    mac.update(body)
    return mac.digest()


def matches_signature(expected: str, *candidates: str) -> bool:
    return any(hmac.compare_digest(expected.encode(), candidate.encode()) for candidate in candidates)


def compute_age_seconds(timestamp: str) -> float:
    """Return the age of a Unix `timestamp`, which is infinite if it is not an integer."""
    try:
        return time.time() - int(timestamp)
    except ValueError, OverflowError:
        return math.inf
