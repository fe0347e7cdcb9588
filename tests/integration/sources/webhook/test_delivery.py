"""Compressed bodies, forms and charsets become payloads, and no filter drops a body that it cannot read."""

import base64
import gzip
import uuid
import zlib
from compression import zstd
from decimal import Decimal

import pytest
import requests
from urllib3 import encode_multipart_formdata

from bot0_dagster.common import limits
from tests.support.compression import COMPRESSORS, compress_body
from tests.support.hooks import deploy_hook, post_delivery
from tests.support.in_process import deploy_pushed
from tests.support.senders import SENDERS

SECRET = "whsec_c2VjcmV0"
FILTER = "action == 'opened'"
OPENED, CLOSED = b'{"action": "opened"}', b'{"action": "closed"}'
URLENCODED = "application/x-www-form-urlencoded"


@pytest.fixture
def send_body(deployment, gateway):
    """Post to a hook named `watch`, which is deployed by the first call."""
    deployment.write_env(SECRET=SECRET)

    def post_body(body, content_type="application/json", encoding=None, *, signed_body=None, **options):
        options = {"webhook_scheme": "github", "payload_filter": FILTER} | options
        hook = deploy_pushed(type="webhook", webhook_secret_env=["SECRET"], **options)
        headers = SENDERS[options["webhook_scheme"]](SECRET, signed_body or body, str(uuid.uuid4()))
        headers |= {"Content-Type": content_type, "Content-Encoding": encoding}
        return requests.post(f"{gateway}/hooks/{hook.id}", body, headers=headers, timeout=60)

    return post_body


def list_payloads(deployment):
    return [event["payload"] for event in deployment.list_events("watch")]


@pytest.mark.parametrize(
    ("content_type", "body", "payload"),
    [
        (
            "application/json",
            b'\xef\xbb\xbf{"b": 0.10000000000000000001}',
            {"b": Decimal("0.10000000000000000001")},
        ),
        ("application/json", b'{"a": "\\u0000"}', {"a": "\ufffd"}),
        ("application/json", b'{"cut": ', '{"cut": '),
        (URLENCODED, b"a=1&a=2&b=caf%C3%A9+au+lait&c=", {"a": ["1", "2"], "b": "café au lait", "c": ""}),
        (URLENCODED, b"payload=%7B%22a%22%3A1%7D", {"a": 1}),
        (URLENCODED, b'{"sent": "by curl"}', {"sent": "by curl"}),
        (URLENCODED, b"Hello, 100%!", "Hello, 100%!"),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9\r\n", "café\r\n"),
        ("text/plain", b"[ERROR] disk full", "[ERROR] disk full"),
        ("image/png", b"\x89PNG", {"base64": "iVBORw=="}),
    ],
)
def test_a_body_is_stored_intact(deployment, gateway, content_type, body, payload):
    hook = deploy_hook()
    assert post_delivery(hook.url, hook.secret, body, headers={"Content-Type": content_type}).ok
    assert list_payloads(deployment) == [payload]


@pytest.mark.parametrize("codings", [*COMPRESSORS, "GZIP", "gzip, br", "deflate,zstd,gzip"])
def test_a_compressed_body_is_decoded_before_the_filter(deployment, send_body, codings):
    for body in (OPENED, CLOSED):
        send_body(compress_body(body, codings), encoding=codings)
    assert list_payloads(deployment) == [{"action": "opened"}]


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("deflate", zlib.compress(CLOSED, wbits=-zlib.MAX_WBITS)),
        ("gzip", gzip.compress(CLOSED[:5]) + gzip.compress(CLOSED[5:])),
        ("zstd", zstd.compress(CLOSED[:5]) + zstd.compress(CLOSED[5:])),
        ("gzip", CLOSED),
        ("utf-8", CLOSED),
    ],
    ids=["raw deflate", "gzip members", "zstd frames", "decompressed by a proxy", "a charset as the coding"],
)
def test_a_nonstandard_encoding_is_decoded_and_filtered(send_body, encoding, body):
    assert send_body(body, encoding=encoding).json() == {"status": "filtered"}


@pytest.mark.parametrize("padding_bytes", [0, limits.MB])
@pytest.mark.parametrize("scheme", SENDERS)
def test_a_signature_over_the_uncompressed_body_verifies(deployment, send_body, scheme, padding_bytes):
    body = OPENED + b" " * padding_bytes
    send_body(gzip.compress(body), encoding="gzip", signed_body=body, webhook_scheme=scheme)
    assert list_payloads(deployment) == [{"action": "opened"}]


@pytest.mark.parametrize("scheme", SENDERS)
def test_a_signature_over_the_compressed_body_verifies(send_body, scheme):
    response = send_body(gzip.compress(OPENED), encoding="gzip", webhook_scheme=scheme)
    assert response.json() == {"status": "stored"}


@pytest.mark.parametrize("padding_bytes", [0, limits.MB])
def test_a_compressed_body_with_the_signature_of_another_is_refused(send_body, padding_bytes):
    response = send_body(gzip.compress(OPENED + b" " * padding_bytes), encoding="gzip", signed_body=CLOSED)
    assert response.status_code == 401


def test_a_compressed_slack_challenge_gets_its_response(send_body):
    body = b'{"type": "url_verification", "challenge": "abc"}'
    response = send_body(gzip.compress(body), encoding="gzip", signed_body=body, webhook_scheme="slack")
    assert response.json() == {"challenge": "abc"}


@pytest.mark.parametrize("codings", ["gzip", "deflate", "br", "zstd", "gzip,gzip"])
def test_a_body_that_expands_past_the_limit_is_refused(send_body, codings):
    assert (
        send_body(compress_body(bytes(limits.BODY_BYTES + 1), codings), encoding=codings).status_code == 413
    )


@pytest.mark.parametrize(
    ("content_type", "encoding", "body", "cause"),
    [
        ("application/json", "gzip", gzip.compress(OPENED)[:-9], "gzip data is corrupt or truncated"),
        ("application/json", "snappy", b"\x14\x4c" + OPENED, "'snappy' is not supported"),
        ("application/json", None, gzip.compress(OPENED), "not text in the charset 'utf-8'"),
        ("application/json", None, OPENED[:-1], "not valid JSON"),
        ("application/json; charset=unknown", None, OPENED, "not text in the charset 'unknown'"),
        ("application/x-ndjson", None, OPENED + b"\n" + OPENED, "not valid JSON"),
        (URLENCODED, None, b"action=opened&name=caf%E9", "not a valid form"),
        ("multipart/form-data; boundary=b", None, b"--b\r\n\r\nopened", "not a valid multipart form"),
        ("application/xml", None, b"<action>opened</action>", "the filter reads fields"),
    ],
)
def test_a_body_that_is_not_decoded_bypasses_the_filter(
    deployment, send_body, content_type, encoding, body, cause
):
    send_body(body, content_type, encoding)
    [event] = deployment.list_events("watch")
    payload = event["payload"]
    assert cause in event["note"]
    assert (payload.encode() if isinstance(payload, str) else base64.b64decode(payload["base64"])) == body


@pytest.mark.parametrize("content_type", ["text/plain", "application/xml", URLENCODED])
def test_a_filter_on_the_text_itself_still_applies(deployment, send_body, content_type):
    for body in (b"<ERROR/>", b"<INFO/>"):
        send_body(body, content_type, payload_filter="contains(@, 'ERROR')")
    assert list_payloads(deployment) == ["<ERROR/>"]


def test_an_undecodable_composio_delivery_is_refused(deployment, gateway):
    deployment.write_env(COMPOSIO_WEBHOOK_SECRET="secret")
    body = gzip.compress(OPENED)[:-9]
    headers = SENDERS["standard"](base64.b64encode(b"secret").decode(), body, "id")
    response = requests.post(
        f"{gateway}/hooks/composio", body, headers=headers | {"Content-Encoding": "gzip"}
    )
    assert response.status_code == 400


def test_a_compressed_multipart_form_is_an_object_with_its_files(deployment, send_body):
    files = [("log", ("ü.txt", "line\r\n", "text/plain")), ("image", ("a.png", b"\x89PNG", "image/png"))]
    body, content_type = encode_multipart_formdata([("action", "opened"), ("to", "é"), ("to", ""), *files])
    send_body(gzip.compress(body), content_type, "gzip")
    assert list_payloads(deployment) == [
        {
            "action": "opened",
            "to": ["é", ""],
            "log": {"filename": "ü.txt", "content_type": "text/plain", "text": "line\r\n"},
            "image": {"filename": "a.png", "content_type": "image/png", "base64": "iVBORw=="},
        }
    ]
