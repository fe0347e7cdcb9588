import base64
import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from urllib3 import encode_multipart_formdata

from bot0_dagster.common import exact_json
from bot0_dagster.sources.webhook.body_parser import parse_body

OPENED = b'{"action": "opened"}'
URLENCODED = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("application/json; charset=utf-16", '{"name": "café"}'.encode("utf-16"), {"name": "café"}),
        ('application/json; charset="Shift_JIS"', '{"name": "東京"}'.encode("shift_jis"), {"name": "東京"}),
        (f"{URLENCODED}; charset=windows-1252", b"price=5%80", {"price": "5€"}),
        (URLENCODED, b"a=1&flag&", {"a": "1", "flag": ""}),
    ],
)
def test_a_declared_charset_and_a_lax_form_are_decoded(content_type, body, expected):
    assert parse_body(body, content_type).value == expected


@given(st.dictionaries(st.text(min_size=1).filter(lambda name: name != "payload"), st.text(), min_size=1))
def test_any_urlencoded_form_round_trips(form):
    assert parse_body(urlencode(form).encode(), URLENCODED).value == form


@pytest.mark.parametrize("files", [{}, {"thumb": ("a.jpg", b"\xff", "image/jpeg")}])
def test_json_in_a_multipart_payload_field_is_unwrapped(files):
    body, content_type = encode_multipart_formdata({"payload": OPENED} | files)
    assert parse_body(body, content_type).value["action"] == "opened"


@given(st.dictionaries(st.text("abcé ;=", min_size=1).map("a{}z".format), st.text(), min_size=1), st.binary())
def test_any_multipart_form_round_trips(fields, data):
    file = ("a.bin", b"\xff" + data, "application/octet-stream")
    form = parse_body(*encode_multipart_formdata(fields | {"file": file})).value
    assert base64.b64decode(form.pop("file")["base64"]) == file[1]
    assert form == fields


@given(st.binary(), st.text(st.characters(min_codepoint=32, max_codepoint=255)))
def test_a_malformed_multipart_form_raises_nothing(data, disposition):
    body = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n--b--" % (disposition.encode(), data)
    content = parse_body(body, "multipart/form-data; boundary=b")
    assert content.error or isinstance(content.value, dict)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False).map(json.dumps) | st.just("1.10")))
def test_a_number_keeps_its_spelling(numbers):
    text = f"[{', '.join(numbers)}]"
    assert exact_json.dumps(parse_body(text.encode(), "application/json").value) == text
