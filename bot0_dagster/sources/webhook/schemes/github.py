"""GitHub: an HMAC of the body, with the event type and delivery id in headers."""

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.schemes.base import Scheme, compute_hmac, matches_signature


class GitHubScheme(Scheme):
    is_event_type_in_payload = False

    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        digest = compute_hmac(secret.encode(), delivery.body)
        return matches_signature(f"sha256={digest.hex()}", delivery.get_header("x-hub-signature-256"))

    def get_delivery_id(self, delivery: Delivery) -> Json:
        return delivery.get_header("x-github-delivery")

    def get_event_type(self, delivery: Delivery) -> Json:
        return delivery.get_header("x-github-event")

    def build_handshake_response(self, delivery: Delivery) -> dict[str, Json] | None:
        return {"status": "pong"} if self.get_event_type(delivery) == "ping" else None
