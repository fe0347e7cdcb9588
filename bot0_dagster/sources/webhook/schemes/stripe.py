"""Stripe: one header with a timestamp and an HMAC for each of the endpoint's active secrets."""

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.schemes.base import (
    TIMESTAMP_TOLERANCE_SECONDS,
    Scheme,
    compute_age_seconds,
    compute_hmac,
    matches_signature,
)


class StripeScheme(Scheme):
    is_secret_issued_by_sender = True

    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        items = [item.partition("=") for item in delivery.get_header("stripe-signature").split(",")]
        timestamp = next((value for key, _, value in items if key == "t"), "")
        if compute_age_seconds(timestamp) > TIMESTAMP_TOLERANCE_SECONDS:
            return False
        digest = compute_hmac(secret.encode(), delivery.body, prefix=f"{timestamp}.")
        return matches_signature(digest.hex(), *(value for key, _, value in items if key == "v1"))

    def get_delivery_id(self, delivery: Delivery) -> Json:
        return delivery.get_field("id")
