import re

import pytest
import requests

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers, users
from bot0_dagster.sources import registry
from tests.support.in_process import store_trigger


@pytest.fixture
def session(deployment, gateway):
    with requests.Session() as logged_in:
        logged_in.get(users.build_login_url(OPERATOR))
        yield logged_in


@pytest.fixture
def submit_form(session, gateway):
    token = re.search(r'name="token" value="(.*?)"', session.get(f"{gateway}/new").text)[1]
    return lambda values, step="deploy": session.post(
        f"{gateway}/new/{step}", data={"token": token, **values}
    )


def test_each_kinds_page_has_a_control_for_each_option(session, gateway):
    for kind in registry.list_kinds():
        names = re.findall(r' name="(.*?)"', session.get(f"{gateway}/new?kind={kind}").text)
        assert {option.key for option in registry.list_declarations(kind) if option.key} - set(names) == set()


def test_an_unknown_kind_is_an_error(session, gateway):
    assert session.get(f"{gateway}/new?kind=wach").status_code == 400


def test_a_schedule_is_deployed(submit_form):
    values = {
        "kind": "schedule",
        "name": "daily",
        "trigger.cron": "@daily",
        "prompt": "Go.",
        "history": "low",
    }
    submit_form(values | {"built_in_tools": "on", "strict_confirm": "on"})
    assert triggers.find_trigger(OPERATOR, "daily").agent.history == "low"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"name": "watch", "notify": "on"}, "There is already a trigger named watch"),
        ({"name": "new"}, "Write a prompt or a command"),
        ({"name": "new", "notify": "on", "budget": "<b>lots"}, "Bad Budget"),
    ],
)
def test_an_invalid_form_is_shown_again_with_the_cause(submit_form, values, cause):
    store_trigger()
    response = submit_form({"kind": "manual", **values})
    assert response.status_code == 400
    assert cause in response.text
    assert "<b>" not in response.text


def test_wider_permissions_are_deployed_only_as_they_were_shown(submit_form):
    values = {"kind": "manual", "name": "a", "prompt": "Go.", "permission_mode": "dangerously_auto"}
    page = submit_form(values).text
    assert "dangerously_auto: " in page
    assert triggers.list_triggers(OPERATOR) == []

    values["reviewed_permissions"] = re.search(r'name="reviewed_permissions" value="(.*?)"', page)[1]
    submit_form(values | {"allow_hosts": "example.com"})
    assert triggers.list_triggers(OPERATOR) == []

    submit_form(values)
    assert triggers.find_trigger(OPERATOR, "a").permissions.permission_mode == "dangerously_auto"


def test_the_automatic_dry_run_sends_no_post_request(submit_form, server):
    server.body = []
    values = {"kind": "api", "trigger.url": server.url, "trigger.cron": "@daily", "trigger.body": "{}"}
    assert "would send a POST request" in submit_form(values, "preview").text
    assert server.requests == []
    assert "It found" in submit_form(values, "try").text
