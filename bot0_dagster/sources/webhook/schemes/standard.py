"""Standard Webhooks: an HMAC of an id, a timestamp and the body, in `webhook-*` or `svix-*` headers."""

import base64
import secrets

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.schemes.base import (
    SECRET_BYTES,
    TIMESTAMP_TOLERANCE_SECONDS,
    Scheme,
    compute_age_seconds,
    compute_hmac,
    matches_signature,
)

_SECRET_PREFIX = "whsec_"


class StandardScheme(Scheme):
    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        try:
            # The secret may lack its padding, and the decoder ignores any surplus.
            key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX) + "==")
        except ValueError:
            return False
        return verify_with_key(delivery, key)

    def get_delivery_id(self, delivery: Delivery) -> Json:
        return _get_header(delivery, "id")

    def generate_secret(self) -> str:
        return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(SECRET_BYTES)).decode()


def verify_with_key(delivery: Delivery, key: bytes) -> bool:
    delivery_id = _get_header(delivery, "id")
    # A fraction of a second is not signed.
    timestamp = _get_header(delivery, "timestamp").partition(".")[0]
    if not (key and delivery_id) or abs(compute_age_seconds(timestamp)) > TIMESTAMP_TOLERANCE_SECONDS:
        return False
    digest = compute_hmac(key, delivery.body, prefix=f"{delivery_id}.{timestamp}.")
    signatures = _get_header(delivery, "signature").split()
    return matches_signature(f"v1,{base64.b64encode(digest).decode()}", *signatures)


def _get_header(delivery: Delivery, suffix: str) -> str:
    return delivery.get_header(f"webhook-{suffix}") or delivery.get_header(f"svix-{suffix}")
