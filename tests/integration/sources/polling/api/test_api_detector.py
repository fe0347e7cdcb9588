import gzip
from decimal import Decimal

import pytest

from bot0_dagster.common import limits
from bot0_dagster.sources.polling.shared import http_client
from tests.support.detector_runner import DetectorRunner
from tests.support.servers import Server

STRATEGIES = [{}, {"strategy": "cursor"}, {"strategy": "timestamp", "time": "at"}, {"strategy": "hash"}]


def build_items(*ids):
    return [{"id": number, "at": 1_800_000_000 + int(number)} for number in ids]


def serve_pages(server, style, listing, size=100):
    """`listing` is a list that the test mutates afterwards."""

    def handle_request(request):
        parameters = request.query or request.body or {}
        page = int(parameters.get("page", 0 if style == "from zero" else 1)) + (style == "from zero")
        has_more = page * size < len(listing)
        body = {"data": listing[(page - 1) * size : page * size], "next": str(page + 1) if has_more else None}
        if style == "url":
            body["next"] = has_more and f"?page={page + 1}"
        if style == "404" and not body["data"] and page > 1:
            return 404, {}, {}
        return 200, body, {"Link": f'</?page={page + 1}>; rel="next"'} if has_more and style == "link" else {}

    server.routes["/"] = handle_request
    cursor = {"next": "next", "cursor_param": "page"}
    options = {"link": {}, "url": {"next": "next"}, "cursor": cursor, "post": cursor | {"body": {"q": 1}}}
    return options.get(style, {"page_param": "page"}) | {"items": "data"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_item_that_arrives_late_fires_once(server, strategy):
    a, b, c = ({"id": n, "at": f"2027-01-01T10:00:0{n}Z"} for n in range(3))
    detector = DetectorRunner("api", server.url, **strategy)
    server.body = [a, c]
    assert detector.poll("id") == [0, 2]
    server.body = [a, b, c, c | {"id": 3}]
    assert detector.poll("id") == [1, 3]
    server.body.reverse()
    assert detector.poll() == []


@pytest.mark.parametrize("style", ["link", "url", "cursor", "post", "page", "from zero", "404"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_several_new_pages_all_arrive_though_one_fails(server, style, strategy):
    listing = build_items(*range(150, 0, -1))
    detector = DetectorRunner(
        "api", server.url, **serve_pages(server, style, listing), **strategy
    ).seed_state()
    listing[:0] = build_items(*range(400, 150, -1))
    working_route, calls = server.routes["/"], iter([True, False])
    server.routes["/"] = lambda request: working_route(request) if next(calls, True) else (503, {}, {})
    assert "503" in detector.get_failure().message
    assert sorted(detector.poll("id")) == list(range(151, 401))
    assert detector.poll() == []


def test_a_long_history_is_neither_read_nor_fired(server):
    listing = build_items(*range(5000, 0, -1))
    detector = DetectorRunner("api", server.url, **serve_pages(server, "link", listing, size=10)).seed_state()
    server.requests.clear()
    assert detector.poll() == []
    assert len(server.requests) == 1
    del listing[:95]
    listing[:0] = build_items(5002, 5001)
    assert detector.poll("id") == [5001, 5002]
    assert detector.poll() == []


def test_a_list_in_any_other_order_is_read_to_its_end(server):
    listing = build_items(*range(1, 26))
    options = serve_pages(server, "link", listing, size=10)
    detector = DetectorRunner("api", server.url, **options).seed_state()
    listing += build_items(26)
    assert detector.poll("id") == [26]
    assert "over 2 pages" in DetectorRunner("api", server.url, max_pages=2, **options).get_failure().message


@pytest.mark.parametrize("id_type", [str, int])
@pytest.mark.parametrize("state", [None, {"last_id": "999"}])
def test_ids_are_never_compared_as_text(server, id_type, state):
    server.body = build_items(id_type(999))
    detector = DetectorRunner("api", server.url, state, strategy="cursor").seed_state()
    server.body = build_items(*map(id_type, (1001, 1000, 999)))
    assert detector.poll("id") == [id_type(1000), id_type(1001)]


def test_items_over_the_event_limit_are_left_for_the_next_poll(server):
    server.body = [{"id": f"uuid-{number}"} for number in range(12_000)]
    detector = DetectorRunner("api", server.url).seed_state()
    assert detector.poll() == []
    server.body += [{"id": f"more-{number}"} for number in range(10_001)]
    assert [len(detector.poll()) for _ in range(3)] == [10_000, 1, 0]


def test_hash_fires_on_a_revert_and_on_a_removal(server):
    detector, fired = DetectorRunner("api", server.url, strategy="hash"), []
    for server.body in ({"up": True}, {"up": False}, {"up": False}, {"up": True}, []):
        fired += detector.poll()
    assert fired == [{"up": True}, {"up": False}, {"up": True}, {"items_left": 0}]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ('\ufeff{"data": [{"id": "é"}]}'.encode(), {}),
        ('{"data": [{"id": "é"}]}'.encode("utf-16"), {"Content-Type": "application/json"}),
        (
            '{"data": [{"id": "é"}]}'.encode("latin-1"),
            {"Content-Type": "application/json; charset=ISO-8859-1"},
        ),
        (gzip.compress('{"data": {"id": "é"}}'.encode(), mtime=0), {"Content-Encoding": "gzip"}),
        ('{"id": "é"}\r\n\r\n{"id": "é"}\n'.encode(), {"Content-Type": "application/x-ndjson"}),
    ],
)
def test_common_response_encodings_are_parsed(server, body, headers):
    server.replies = [(200, body, headers)]
    assert DetectorRunner("api", server.url, items="data || @").poll("id") == ["é"]


def test_numbers_keep_their_digits_and_an_empty_list_may_be_null(server):
    server.replies = [
        (200, b'{"data": [{"id": 9007199254740993, "sum": 0.10}]}', {}),
        (200, {"data": None}, {}),
    ]
    detector = DetectorRunner("api", server.url, items="data")
    assert detector.poll() == [{"id": 9007199254740993, "sum": Decimal("0.10")}]
    assert detector.poll() == []


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, b"", {}), "empty"),
        ((200, b"<h1>Sign in</h1>", {}), "not JSON"),
        ((200, b'{"data": [{"id": 1}', {}), "truncated"),
        ((200, {"error": "quota"}, {}), 'reports: "quota'),
        ((200, {"data": None, "errors": ["rate limited"]}, {}), "rate limited"),
        ((200, {"other": []}, {}), "nothing at data"),
        ((200, {"data": [{"key": 1}]}, {}), "nothing at id"),
        ((429, {}, {}), "429"),
    ],
)
def test_an_invalid_response_is_a_failure(server, reply, cause):
    server.replies = [reply]
    assert cause in DetectorRunner("api", server.url, items="data").get_failure().message


def test_the_size_limit_holds_after_decompression(server):
    server.replies = [(200, gzip.compress(b" " * (limits.RESPONSE_BYTES + 1)), {"Content-Encoding": "gzip"})]
    assert "limit of 32 MB" in DetectorRunner("api", server.url).get_failure().message


def test_keywords_and_patterns_filter_values_but_not_keys(server):
    texts = ["I love ACME", "order #123", "acme ad: buy now", "nice weather"]
    server.body = [{"id": number, "acme": text} for number, text in enumerate(texts)]
    detector = DetectorRunner("api", server.url, keywords="acme", regex=r"#\d+", exclude="buy now")
    assert detector.poll("matched_keywords") == [["acme"], ["#123"]]


def test_a_secret_header_goes_to_no_other_host(server, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "s3cret-value")
    with Server() as other:
        other.body = []
        link = {"Link": f'<{other.url}/?a=${{SHOP_KEY}}>; rel="next"'}
        server.replies = [(302, {}, {"Location": other.url}), (200, [], link)]
        detector = (
            DetectorRunner("api", server.url, headers={"X-Key": "${SHOP_KEY}"}).seed_state().seed_state()
        )
        assert [request.headers["x-key"] for request in server.requests] == ["s3cret-value"] * 2
        assert len(other.requests) == 2
        assert "s3cret" not in str(other.requests)

        monkeypatch.setattr(http_client, "_is_private_url", lambda url: other.address in url)
        server.replies = [(302, {}, {"Location": other.url})]
        assert "private address" in detector.get_failure().message
        assert len(other.requests) == 2


def test_a_page_that_the_filter_empties_is_not_the_last(server):
    listing = [{"id": number, "ok": number in (1, 35)} for number in range(40)]
    options = serve_pages(server, "page", listing, size=10) | {"items": "data[?ok]"}
    assert DetectorRunner("api", server.url, **options).poll("id") == [1, 35]


def test_pagination_by_offset(server):
    server.routes["/"] = lambda request: (200, list(range(150))[int(request.query.get("at", 0)) :][:100], {})
    assert DetectorRunner("api", server.url, offset_param="at").poll("value") == list(range(150))


def test_jmespath_computes_with_fractions(server):
    server.body = [{"id": 1, "p": 0.3}, {"id": 2, "p": 0.1}]
    assert DetectorRunner("api", server.url, items="sort_by(@, &p)[?p == `0.1`]").poll("id") == [2]


def test_a_secret_arrives_intact_in_a_query_or_a_body(server, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", secret := 'a+b/c="d"')
    server.body = []
    DetectorRunner("api", f"{server.url}/?key=${{SHOP_KEY}}", body={"key": "${SHOP_KEY}"}).poll()
    assert server.requests[0].query == server.requests[0].body == {"key": secret}


@pytest.mark.parametrize(
    ("status", "headers", "error_class", "retry_after"),
    [
        (429, {"Retry-After": "120"}, "transient", 120),
        (503, {"Retry-After": "Thu, 01 Jan 1970 00:00:00 GMT"}, "transient", 0),
        (503, {"Retry-After": "soon"}, "transient", None),
        (403, {"X-RateLimit-Remaining": "0"}, "transient", None),
        (403, {"X-RateLimit-Remaining": "10"}, "auth", None),
        (404, {"Retry-After": "5"}, "source", 5),
    ],
)
def test_an_http_error_is_classified_by_its_status_and_headers(
    server, status, headers, error_class, retry_after
):
    server.replies = [(status, {}, headers)]
    failure = DetectorRunner("api", server.url).get_failure()
    assert failure.error_class == error_class
    assert failure.retry_after == retry_after


def test_the_content_of_a_response_does_not_affect_the_error_class(server):
    server.body = {"other": "401 Unauthorized, try again"}
    assert DetectorRunner("api", server.url, items="data").get_failure().error_class == "source"
