from types import SimpleNamespace

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.sources.polling.browser import options as browser_options
from bot0_dagster.sources.polling.options import DetectorSource
from tests.support.detector_runner import DetectorRunner, build_source

URL = "https://example.com/a"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("page", {"attribute": "href"}, "Bad attribute: it needs a selector"),
        ("page", {"url": [URL, URL]}, "Bad url"),
        ("page", {"locale": "xx_YY"}, "Bad locale"),
        ("page", {"headers": "no colon"}, "Bad headers"),
        ("browser", {"steps": "fill 'a"}, "Bad steps"),
        ("api", {"url": "composio:"}, "not an http or https URL"),
        ("api", {"body": "[1]"}, "Bad body"),
        ("api", {"cursor_param": "after"}, "Bad cursor_param"),
        ("api", {"page_param": "page", "next": "next"}, "mutually exclusive; got page_param and next"),
        ("visual", {"keywords": "a"}, "Bad label"),
        ("visual", {"url": "a.png", "selector": "p"}, "CSS and steps need a page"),
        ("visual", {"region": "1,2"}, "Bad region"),
    ],
)
def test_an_invalid_option_is_named(kind, options, cause):
    with pytest.raises(Bot0Error, match=cause):
        build_source(kind, **{"url": URL} | options)


@pytest.mark.parametrize(
    ("kind", "url", "options", "risk"),
    [
        ("feed", URL, {}, None),
        ("page", URL + "?key=${SHOP_KEY}", {}, "would be given SHOP_KEY"),
        ("api", URL, {"body": {"a": 1}}, "would send a POST request"),
        ("api", "composio:A_B", {"body": {"a": 1}}, None),
        ("browser", URL, {"steps": "wait h1"}, None),
        ("browser", URL, {"steps": "click a"}, "would click or type on the page"),
        ("visual", "screen", {}, "would use your login, your browser, your screen or a file of yours"),
    ],
)
def test_each_kind_reports_the_risk_of_its_dry_run(kind, url, options, risk):
    assert build_source(kind, url, **options).get_dry_run_risk() == risk


@pytest.mark.parametrize(
    ("kind", "url", "options", "blocker"),
    [
        ("feed", URL, {}, None),
        ("feed", [URL, "http://localhost/a"], {}, "a local file, program or server"),
        ("api", "composio:A_B", {}, None),
        ("browser", URL, {"login": "login.json"}, "its browser"),
        ("visual", "a.png", {}, "a local file, program or server"),
    ],
)
def test_each_kind_reports_its_failover_blocker(kind, url, options, blocker):
    assert build_source(kind, url, **options).get_failover_blocker(SimpleNamespace(failover=None)) == blocker


class MinimalSource(DetectorSource):
    kind = "minimal"

    def detect_events(self, context):
        return {}


def test_a_model_needs_approval_for_the_dry_run_of_a_new_kind():
    assert "minimal source" in MinimalSource(cron_expression="* * * * *").get_dry_run_risk()


@pytest.mark.parametrize(("failover", "is_blocked"), [(None, True), (True, False)])
def test_a_new_kind_moves_only_with_failover(failover, is_blocked):
    blocker = MinimalSource(cron_expression="* * * * *").get_failover_blocker(
        SimpleNamespace(failover=failover)
    )
    assert bool(blocker) is is_blocked


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setattr(browser_options, "find_spec", lambda _: None)
    assert "pip install '.[visual]'" in DetectorRunner("visual", "screen").get_failure().message
