"""Slack: events, slash commands and interactions, with an HMAC of a timestamp and the body."""

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.schemes.base import (
    TIMESTAMP_TOLERANCE_SECONDS,
    Scheme,
    compute_age_seconds,
    compute_hmac,
    matches_signature,
)


class SlackScheme(Scheme):
    is_secret_issued_by_sender = True

    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        timestamp = delivery.get_header("x-slack-request-timestamp")
        if abs(compute_age_seconds(timestamp)) > TIMESTAMP_TOLERANCE_SECONDS:
            return False
        digest = compute_hmac(secret.encode(), delivery.body, prefix=f"v0:{timestamp}:")
        return matches_signature(f"v0={digest.hex()}", delivery.get_header("x-slack-signature"))

    def get_delivery_id(self, delivery: Delivery) -> Json:
        return delivery.get_field("event_id") or delivery.get_field("trigger_id")

    def get_event_type(self, delivery: Delivery) -> Json:
        get_field = delivery.get_field
        return get_field("event", "type") or get_field("command") or get_field("type")

    def build_handshake_response(self, delivery: Delivery) -> dict[str, Json] | None:
        is_handshake = delivery.get_field("type") == "url_verification"
        return {"challenge": delivery.get_field("challenge")} if is_handshake else None
