import re

import pytest
import requests

from bot0_dagster.db import database
from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import triggers, users
from tests.support.in_process import enqueue_events, store_trigger


def log_in(principal=OPERATOR):
    session = requests.Session()
    session.get(users.build_login_url(principal))
    return session


def test_a_request_without_a_login_is_told_how_to_get_one(deployment, gateway):
    response = requests.get(gateway)
    assert response.status_code == 401
    assert "<code>bot0 console</code>" in response.text


def test_a_foreign_host_header_is_refused(deployment, gateway):
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in log_in().cookies.items())}
    assert requests.get(gateway, headers=cookie).ok
    assert requests.get(gateway, headers=cookie | {"Host": "rebound.example"}).status_code == 421


@pytest.mark.parametrize("has_foreign_token", [False, True])
def test_a_form_without_the_token_of_its_login_is_refused(deployment, gateway, has_foreign_token):
    store_trigger()
    foreign_token = re.search(r'name="token" value="(.*?)"', log_in().get(f"{gateway}/new").text)[1]
    form = {"token": foreign_token} if has_foreign_token else {}
    assert log_in().post(f"{gateway}/triggers/watch/delete", data=form).status_code == 403
    assert len(triggers.list_triggers(OPERATOR)) == 1


def test_a_user_sees_only_their_own_pages(deployment, gateway):
    [event_id] = enqueue_events(store_trigger(), "private")
    guest = Principal(users.save_user(OPERATOR, "guest").id)
    with database.confine(guest):
        store_trigger("theirs", principal=guest)
    session = log_in(guest)
    listing = session.get(gateway).text
    assert "/triggers/theirs" in listing
    assert "/triggers/watch" not in listing
    assert session.get(f"{gateway}/triggers/theirs").status_code == 200
    assert session.get(f"{gateway}/triggers/watch").status_code == 404
    assert session.get(f"{gateway}/events/{event_id}").status_code == 404
