"""A bearer token, for a sender that cannot sign."""

import hmac

from bot0_dagster.common.exact_json import Json
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.schemes.base import Scheme


class TokenScheme(Scheme):
    def verify_delivery(self, delivery: Delivery, secret: str) -> bool:
        auth_scheme, _, token = delivery.get_header("authorization").partition(" ")
        # Latin-1 restores the header's bytes, so that a UTF-8 secret matches.
        is_match = hmac.compare_digest(token.strip().encode("latin-1"), secret.encode())
        return is_match and auth_scheme.lower() == "bearer"

    def get_delivery_id(self, delivery: Delivery) -> Json:
        return delivery.get_header("idempotency-key")
