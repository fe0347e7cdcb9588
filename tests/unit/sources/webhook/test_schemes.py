"""Each scheme accepts its sender's signatures, and nothing else."""

import time
from datetime import UTC, datetime

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.composio.receiver import ComposioHook
from bot0_dagster.sources.webhook.delivery import Delivery
from bot0_dagster.sources.webhook.options import WebhookSource
from bot0_dagster.sources.webhook.schemes import SCHEMES
from tests.support.senders import SENDERS

SECRET, OTHER_SECRET = "whsec_b2xkLXNlY3JldA==", "whsec_bmV3LXNlY3JldA=="
TIMESTAMPED_SCHEMES = ["stripe", "slack", "standard"]


def build_delivery(headers, body=b"{}"):
    return Delivery("", {name.lower(): value for name, value in headers.items()}, body)


@pytest.mark.parametrize(
    ("check", "secret", "at", "headers", "body"),
    [
        (
            SCHEMES["github"].verify_delivery,
            "It's a Secret to Everybody",
            0,
            {
                "x-hub-signature-256": "sha256="
                "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
            },
            b"Hello, World!",
        ),
        (
            SCHEMES["stripe"].verify_delivery,
            "whsec_test_secret",
            1700000000,
            {
                "stripe-signature": "t=1700000000,v1="
                "248a374f50f943a28b0f6ab50faf9a7e7e29b710fa26df9fb1618b9bf8ea9c9a"
            },
            b'{"id":"evt_1"}',
        ),
        *(
            (
                check,
                "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
                1614265330,
                {
                    "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
                    "webhook-timestamp": "1614265330",
                    "webhook-signature": signature,
                },
                b'{"test": 2432232314}',
            )
            for check, signature in (
                (
                    SCHEMES["standard"].verify_delivery,
                    "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
                ),
                (
                    ComposioHook([]).verify_delivery,
                    "v1,TcxlhK9b6UD6iVI1ZU2tTqp8PEVfYRseNNfa6b+LcUg=",
                ),
            )
        ),
    ],
    ids=["github", "stripe", "standard", "composio"],
)
def test_a_known_signature_verifies_until_it_expires(check, secret, at, headers, body):
    with time_machine.travel(at + 299):
        assert check(Delivery("", headers, body), secret)
        assert not check(Delivery("", headers, body + b" "), secret)
    with time_machine.travel(at + 301):
        assert check(Delivery("", headers, body), secret) == (at == 0)


def sign_with_stripe_sdk(text):
    from stripe import WebhookSignature

    return {"Stripe-Signature": WebhookSignature.generate_signature_header(text, SECRET)}


def sign_with_slack_sdk(text):
    from slack_sdk.signature import SignatureVerifier

    timestamp = str(int(time.time()))
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=timestamp, body=text)
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}


def sign_with_standard_sdk(text):
    from standardwebhooks import Webhook

    now = datetime.now(UTC)
    signature = Webhook(SECRET).sign("id", now, text)
    return {"svix-id": "id", "svix-timestamp": str(now.timestamp()), "svix-signature": signature}


@pytest.mark.parametrize(
    ("scheme", "sign"),
    [("stripe", sign_with_stripe_sdk), ("slack", sign_with_slack_sdk), ("standard", sign_with_standard_sdk)],
)
@given(text=st.text())
def test_a_signature_from_the_vendor_sdk_verifies(scheme, sign, text):
    assert SCHEMES[scheme].verify_delivery(build_delivery(sign(text), text.encode()), SECRET)


@given(st.sampled_from(list(SENDERS)), st.binary())
def test_a_signature_over_any_bytes_verifies(scheme, body):
    assert SCHEMES[scheme].verify_delivery(build_delivery(SENDERS[scheme](SECRET, body, "id"), body), SECRET)


@given(st.sampled_from(list(SENDERS)), st.binary(), st.text(st.characters(max_codepoint=255)), st.data())
def test_a_corrupt_header_is_refused_without_an_error(scheme, body, value, data):
    headers = SENDERS[scheme](SECRET, body, "id")
    headers[data.draw(st.sampled_from(list(headers)))] = value
    assert not SCHEMES[scheme].verify_delivery(build_delivery(headers, body), OTHER_SECRET)


@pytest.mark.parametrize(
    "timestamp", ["", "nan", "inf", "1e400", "9" * 400, "-" + "9" * 400, "9" * 5000], ids=len
)
@pytest.mark.parametrize("scheme", TIMESTAMPED_SCHEMES)
def test_a_malformed_timestamp_is_refused_without_an_error(scheme, timestamp):
    with time_machine.travel(1_700_000_000, tick=False):
        headers = SENDERS[scheme](SECRET, b"{}", "id")
        headers = {name: value.replace("1700000000", timestamp) for name, value in headers.items()}
        assert not SCHEMES[scheme].verify_delivery(build_delivery(headers), SECRET)


@pytest.mark.parametrize(
    ("scheme", "age_seconds", "is_valid"),
    [
        *((scheme, 299, True) for scheme in TIMESTAMPED_SCHEMES),
        *((scheme, 301, False) for scheme in TIMESTAMPED_SCHEMES),
        ("slack", -301, False),
        ("standard", -301, False),
    ],
)
def test_a_timestamp_has_a_tolerance_of_five_minutes(scheme, age_seconds, is_valid):
    with time_machine.travel(1_700_000_000, tick=False) as clock:
        delivery = build_delivery(SENDERS[scheme](SECRET, b"{}", "id"))
        clock.shift(age_seconds)
        assert SCHEMES[scheme].verify_delivery(delivery, SECRET) == is_valid


@pytest.mark.parametrize("secret", ["whsec_", "whsec_!!!", "whsec_a", "whsec_é"])
def test_a_standard_secret_without_a_valid_key_verifies_nothing(secret):
    delivery = build_delivery(SENDERS["standard"]("whsec_", b"{}", "id"))
    assert not SCHEMES["standard"].verify_delivery(delivery, secret)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_generated_secret_is_valid_for_its_scheme(scheme):
    secret = SCHEMES[scheme].generate_secret()
    assert SCHEMES[scheme].verify_delivery(build_delivery(SENDERS[scheme](secret, b"{}", "id")), secret)


def test_the_choices_of_the_option_are_the_registered_schemes():
    assert WebhookSource.get_declarations()["webhook_scheme"].choices == tuple(SCHEMES)


@pytest.mark.parametrize("scheme", ["stripe", "slack"])
def test_a_secret_that_the_sender_issues_needs_a_variable(scheme):
    with pytest.raises(Bot0Error, match="--secret-env"):
        WebhookSource.from_fields({"webhook_scheme": scheme})
