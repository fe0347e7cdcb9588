import json
import random
import time

import pytest

from tests.support.detector_runner import DetectorRunner
from tests.support.feeds import build_posts, build_rss
from tests.support.servers import Server


def format_date(number):
    return f"0{number} Jan 2027 10:00:00 GMT"


def test_without_guids_an_edited_entry_is_not_new_but_one_with_a_shared_link_is(server):
    server.body = build_rss(*build_posts(1, 2, description="old"))
    detector = DetectorRunner("feed", server.url).seed_state()
    entries = build_posts(1, 2, description="reworded")
    entries[0]["title"] = "Post one"
    server.body = build_rss(*entries)
    assert detector.poll() == []
    shared = [
        {"title": f"Status {n}", "link": "https://example.com/1", "pubDate": format_date(n)} for n in (2, 1)
    ]
    server.body = build_rss(*shared, *entries)
    assert detector.poll("title") == ["Status 1", "Status 2"]


@pytest.mark.parametrize("create_guid", [lambda: "the same", random.Random(0).random])
def test_a_constant_or_regenerated_guid_is_ignored(server, create_guid):
    detector, fired = DetectorRunner("feed", server.url), []
    for numbers in ([1], [2, 1], [2, 1], [3, 2, 1]):
        server.body = build_rss(*(entry | {"guid": create_guid()} for entry in build_posts(*numbers)))
        fired += detector.poll("title")
    assert fired == ["Post 1", "Post 2", "Post 3"]


def test_a_stable_guid_decides_unless_id_overrides_it(server):
    server.body = build_rss(*build_posts(1, guid="a"))
    detectors = [
        DetectorRunner("feed", server.url, **options).seed_state() for options in ({}, {"id": "link"})
    ]
    server.body = build_rss(*build_posts(1, guid="b"), *build_posts(2, guid="a"))
    assert [detector.poll("title") for detector in detectors] == [["Post 1"], ["Post 2"]]


def test_shuffling_and_an_empty_feed_fire_nothing(server):
    entries = build_posts(*range(20), pubDate=format_date(1))
    server.body = build_rss(*entries)
    detector = DetectorRunner("feed", server.url).seed_state()
    for seed in range(5):
        server.body = build_rss(*random.Random(seed).sample(entries, 20))
        assert detector.poll() == []
    server.body = build_rss()
    assert detector.poll() == []
    server.body = build_rss(*entries[:10], *build_posts("undated"), *entries[10:])
    assert detector.poll("title") == ["Post undated"]


def test_the_request_after_ten_304s_is_unconditional(server):
    def handle_request(request):
        return (304, b"", {}) if "if-none-match" in request.headers else (200, server.body, {"ETag": "a"})

    server.routes["/"], server.body = handle_request, build_rss(*build_posts(1))
    detector = DetectorRunner("feed", server.url).seed_state()
    server.body = build_rss(*build_posts(2, 1))
    assert [detector.poll("title") for _ in range(12)] == [[]] * 10 + [["Post 2"], []]


def test_the_etag_of_a_truncated_body_is_not_stored(server):
    complete_body = build_rss(*build_posts(3, 2, 1))
    server.replies = [
        (200, build_rss(*build_posts(1)), {"ETag": "a"}),
        *((200, b, {"ETag": "b"}) for b in (complete_body[:150], complete_body)),
    ]
    detector = DetectorRunner("feed", server.url).seed_state()
    assert "truncated" in detector.get_failure().message
    assert detector.poll("title") == ["Post 2", "Post 3"]
    assert server.requests[-1].headers["if-none-match"] == "a"


def test_a_feed_that_fails_or_hangs_blocks_no_other(server):
    with Server() as other:
        server.body = other.body = build_rss(*build_posts(1))
        detector = DetectorRunner("feed", [other.url, server.url]).seed_state()
        server.body, other.body = build_rss(*build_posts(2, 1)), build_rss(*build_posts(3, 1))
        other.replies = [(500, {}, {})]
        assert detector.poll("title") == ["Post 2"]
        assert detector.warnings.startswith(f"{other.url}: The source answered 500")
        other.routes["/"] = lambda _: time.sleep(5)
        assert detector.poll(timeout_seconds=1) == []
        assert detector.warnings == f"{other.url}: It timed out."
        other.routes.clear()
        assert detector.poll("title") == ["Post 3"]


def test_a_feed_that_is_added_later_does_not_fire_its_history(server):
    server.body = build_rss(*build_posts(1))
    state = DetectorRunner("feed", server.url).seed_state().state
    assert DetectorRunner("feed", [server.url, f"{server.url}/other"], state).poll() == []


def encode_feed(encoding, title):
    return build_rss({"title": title}).decode().replace("?>", f' encoding="{encoding}"?>').encode(encoding)


ATOM = """<feed xmlns="http://www.w3.org/2005/Atom">
<entry><id>1</id><title type="html">%s</title></entry></feed>"""
RDF = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://purl.org/rss/1.0/">
<channel/><item rdf:about="1"><title>Café</title></item></rdf:RDF>"""


@pytest.mark.parametrize(
    ("body", "content_type", "title"),
    [
        (encode_feed("windows-1251", "Привет"), "application/xml", "Привет"),
        (encode_feed("windows-1251", "Привет"), "text/xml", "Привет"),
        (encode_feed("Shift_JIS", "日本語"), "text/html", "日本語"),
        (encode_feed("utf-16", "Café"), "application/xml", "Café"),
        (build_rss({"title": "Café"}).decode().encode("latin-1"), "text/xml; charset=iso-8859-1", "Café"),
        (b"\xef\xbb\xbf\r\n" + build_rss({"title": "Café"}), "text/plain", "Café"),
        (build_rss({"title": "Tom & Jerry&nbsp;é"}), "text/xml", "Tom & Jerry é"),
        (build_rss({"title": "<![CDATA[Vec<T> & co]]>"}), "text/xml", "Vec<T> & co"),
        ((ATOM % "a &amp;amp; &lt;b>b&lt;/b>").encode(), "application/atom+xml", "a & b"),
        (RDF.encode(), "application/rdf+xml", "Café"),
        (b"\xef\xbb\xbf" + json.dumps({"items": [{"id": 1, "title": "Café"}]}).encode(), "text/json", "Café"),
    ],
)
def test_common_feed_formats_and_encodings_are_parsed(server, body, content_type, title):
    server.replies = [(200, body, {"Content-Type": content_type})]
    assert [" ".join(text.split()) for text in DetectorRunner("feed", server.url).poll("title")] == [title]


def test_a_summary_is_plain_text_and_is_filtered_before_truncation(server):
    description = f"<![CDATA[<p>One</p><p>{'x' * 6000} Postgres</p>]]>"
    server.body = build_rss(
        {"title": "A", "link": "/a", "pubDate": format_date(1), "description": description}, {"title": "B"}
    )
    [entry] = DetectorRunner("feed", server.url, keywords="postgres").poll()
    assert entry["link"] == f"{server.url}/a"
    assert entry["published"] == "2027-01-01T10:00:00+00:00"
    assert entry["summary"].startswith("One\nxxx")


def test_an_html_page_is_a_failure_that_names_its_feed(server):
    server.body = b'<html><head><link rel="alternate" type="application/rss+xml" href="/rss"></head></html>'
    assert (
        f"not a feed. The page names one at {server.url}/rss"
        in DetectorRunner("feed", server.url).get_failure().message
    )


@pytest.mark.parametrize(
    "modify_entry",
    [
        lambda entry: entry | {"pubDate": format_date(2)},
        lambda entry: entry | {"link": f"{entry['link']}?utm_id=7"},
        lambda entry: entry | {"link": entry["link"].replace("https", "http")},
    ],
)
def test_a_seen_entry_with_a_new_date_or_link_form_does_not_fire(server, modify_entry):
    server.body = build_rss(*build_posts(1, 2, pubDate=format_date(1)))
    detector = DetectorRunner("feed", server.url).seed_state()
    server.body = build_rss(*map(modify_entry, build_posts(1, 2, pubDate=format_date(1))))
    assert detector.poll() == []


def test_a_malformed_field_does_not_drop_its_entry(server):
    server.body = build_rss({"title": "A", "pubDate": "0000-00-00 00:00:00", "link": "http://[your-site]/a"})
    assert DetectorRunner("feed", server.url).poll("link") == ["http://[your-site]/a"]
    server.body = {"items": [{"id": 1, "author": "Bob"}]}
    assert DetectorRunner("feed", server.url).poll("author") == ["Bob"]
    server.body = (
        (ATOM % "T").replace("</entry>", '<summary type="text">if a&lt;b then</summary></entry>').encode()
    )
    assert DetectorRunner("feed", server.url).poll("summary") == ["if a<b then"]
