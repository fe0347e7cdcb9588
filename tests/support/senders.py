"""Each kind of sender's headers, computed here and not by the libraries that check them."""

import base64
import hmac
import time


def github(secret, body, delivery):
    signature = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    return {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": delivery, "X-GitHub-Event": "issues"}


def stripe(secret, body, _):
    now = int(time.time())
    signature = hmac.digest(secret.encode(), b"%d.%b" % (now, body), "sha256").hex()
    return {"Stripe-Signature": f"t={now},v1=00,v1={signature}"}


def slack(secret, body, _):
    now = int(time.time())
    signature = hmac.digest(secret.encode(), b"v0:%d:%b" % (now, body), "sha256").hex()
    return {"X-Slack-Signature": f"v0={signature}", "X-Slack-Request-Timestamp": str(now)}


def standard(secret, body, delivery):
    now, key = int(time.time()), base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{delivery}.{now}.".encode() + body, "sha256")).decode()
    return {
        "webhook-id": delivery,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1a,AA v1,{signature}",
    }


def token(secret, _, delivery):
    return {"Authorization": f"Bearer {secret}", "Idempotency-Key": delivery}


SENDERS = {sender.__name__: sender for sender in (github, stripe, slack, standard, token)}
