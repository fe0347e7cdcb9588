from decimal import Decimal

import pytest

from tests.support.detector_runner import DetectorRunner


def extract_text(server, html, **options):
    server.body = html.encode()
    return DetectorRunner("page", server.url, **options).seed_state().state["text"]


def test_an_error_or_an_empty_page_is_never_a_change(server):
    server.body = b"<title>T</title><h1>Menu</h1><p>Soup</p><p>Tea</p>"
    detector = DetectorRunner("page", server.url).seed_state()
    server.replies = [(s, b"<p>Oops</p>", {}) for s in (429, 503, 404)] + [
        (200, b, {}) for b in (b"", b"<body>")
    ]
    assert all(detector.get_failure().message for _ in range(5))
    assert detector.poll() == []
    server.body = server.body.replace(b"Soup", b"Stew")
    diff = "  Menu\n- Soup\n+ Stew\n  Tea"
    assert detector.poll() == [
        {"url": server.url, "title": "T", "before": "Soup", "after": "Stew", "diff": diff}
    ]


def test_with_gone_a_404_fires_once(server):
    server.body = b"A"
    detector = DetectorRunner("page", server.url, gone=True).seed_state()
    server.replies = [(404, b"No", {})] * 2
    assert [detector.poll("status") for _ in range(3)] == [[404], [], []]


@pytest.mark.parametrize(
    ("html", "options", "text"),
    [
        ("<p>a <b>b</b>c\n d</p><script>x</script><!-- y --><ul><li>e<li>f</ul>", {}, "a bc d\ne\nf"),
        ("<table><tr><td>a<td>b<tr><td>c</table><pre>d\ne</pre>", {}, "a b\nc\nd\ne"),
        ("<p class=a>1</p><p>2</p><p class=a>3<style>x</style></p>", {"selector": ".a"}, "1\n3"),
        ("<meta itemprop=price content=9.50><p>x", {"selector": "[itemprop=price]"}, "9.50"),
        ("<script id=data>{'a': 1}</script><p>x", {"selector": "#data"}, "{'a': 1}"),
        ("<title>Hi</title><p>x", {"selector": "title"}, "Hi"),
        ("<a href=/v2.zip>Get</a><a>No</a>", {"selector": "a", "attribute": "href"}, "/v2.zip"),
    ],
)
def test_the_visible_text_is_extracted(server, html, options, text):
    assert extract_text(server, html, **options) == text


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<p>Привет".encode(), "text/html"),
        ("<p>Привет".encode("utf-16"), "text/html"),
        ("<p>Привет".encode("koi8-r"), 'text/html; charset="KOI8-R"'),
        ("<meta charset=windows-1251><p>Привет".encode("cp1251"), "text/html"),
        (
            '<meta http-equiv="Content-Type" content="text/html; charset=euc-jp">Привет'.encode("euc-jp"),
            "text/html",
        ),
        ("Привет".encode("utf-8-sig") + b"\r\n", "text/plain"),
    ],
)
def test_a_declared_encoding_is_decoded(server, body, content_type):
    server.replies = [(200, body, {"Content-Type": content_type})]
    assert DetectorRunner("page", server.url).seed_state().state == {"text": "Привет"}


def test_filters_apply_to_the_changed_lines(server):
    server.body = b"<p>Kettles</p><p>One</p>"
    detector = DetectorRunner("page", server.url, keywords="kettle").seed_state()
    server.body = b"<p>Kettles</p><p>Two</p>"
    assert detector.poll() == []
    server.body += b"<p>A new kettle</p>"
    assert detector.poll("after") == ["A new kettle"]


def test_a_change_at_the_end_of_a_huge_page_counts(server):
    server.body = b"".join(b"<p>Line %d of the page</p>" % number for number in range(50_000))
    detector = DetectorRunner("page", server.url).seed_state()
    assert detector.poll() == []
    server.body += b"!"
    assert detector.poll("after") == ["!"]


def list_fired_prices(server, prices, **options):
    detector, fired = DetectorRunner("page", server.url, selector=".price", **options), []
    for price in prices:
        server.body = f"<p class=price>{price}</p>".encode()
        fired += detector.poll("after")
    return fired


def test_price_formats_and_sold_out_fire_only_at_the_crossing(server):
    prices = ["1,299.00", "1.299,00", "1\xa0299,00", "1299.0", "Sold out. Free returns", "999.00", "999.00"]
    assert list_fired_prices(server, prices, below=1000) == [999]


@pytest.mark.parametrize(
    ("options", "fired"),
    [
        ({"below": 95}, [94, 80]),
        ({"above": 100}, [110]),
        ({"dropped": True}, [97, 94, 89, 98, 80]),
        ({"rose": True}, [110]),
        ({"change_percent": 10}, [89, 110, 98, 80]),
        ({"dropped": True, "change_percent": 15}, [80]),
    ],
)
def test_each_condition_fires_on_the_expected_values(server, options, fired):
    assert list_fired_prices(server, [100, 97, 94, 89, 110, 98, 98, 80], **options) == fired


@pytest.mark.parametrize(
    ("html", "price"),
    [
        ("<p class=price><del>$1,500</del> $1,299<sup>99</sup>", "1299.99"),
        ("<s class=price>$50</s><b class=price>$40</b>", "40"),
        ("<del><span class=price>$50</span></del><ins><span class=price>$40</span></ins>", "40"),
        ("<p class=price><span style='text-decoration: line-through'>$59.99</span> $39.99", "39.99"),
        ("<p class=price><span>$</span><span>39</span><span>99</span>", "39.99"),
        ("<p class=price><span>$</span><span>39<span>.</span></span> <span>99</span>", "39.99"),
        ("<p class=price><span>€</span><span>39</span>,95", "39.95"),
        ("<p class=price><span>39</span> <span>€</span>", "39"),
        ("<div class=price>$25<div><b>12</b> reviews</div>", "25"),
    ],
)
def test_a_price_is_parsed_from_markup(server, html, price):
    server.body = html.encode()
    assert DetectorRunner("page", server.url, selector=".price", below=1400).poll("after") == [Decimal(price)]


def test_a_date_that_replaces_a_price_is_ignored(server):
    assert list_fired_prices(server, ["$50", "Sold out - back 12 March", "$49"], below=40) == []


def test_ignore_is_applied_once_and_exclude_applies_to_added_lines(server):
    server.body = b"<p>12:00 3 jobs failed<p>Sold out"
    detector = DetectorRunner("page", server.url, ignore=r"^[\d:]+", exclude="Sold out").seed_state()
    assert detector.poll() == []
    server.body = b"<p>12:05 3 jobs failed<p>In stock"
    assert detector.poll("after") == ["In stock"]


def test_a_change_in_a_long_line_or_all_over_a_long_page_is_in_the_payload(server):
    server.body = b"word " * 6000 + b"old"
    detector = DetectorRunner("page", server.url).seed_state()
    server.body = b"word " * 6000 + b"new"
    assert detector.poll("after") == ["new"]
    for price in (b"1", b"2"):
        server.body = b"".join(b"<h3>Item %d</h3><p>%d.%s" % (n, n, price) for n in range(20_000))
        [diff] = detector.poll("diff")
    assert diff.startswith("- 0.1\n+ 0.2\n- 1.1\n+ 1.2")
