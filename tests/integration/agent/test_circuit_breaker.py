"""A provider's outage holds events, and one invalid event does not."""

import os
from unittest.mock import Mock
from uuid import uuid4

import pytest
import requests

from bot0_dagster.agent.llm import outage_detection
from bot0_dagster.db import circuit_breakers
from bot0_dagster.execution import holds
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers, users
from tests.support.event_queue import list_notification_titles
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_completion, create_error, create_tool_call

KEY = "the-first-key"
REVOKED_KEY = create_error(401, f"The key {KEY} was revoked.")
PROMPT_LIMIT = create_error(402, "Prompt tokens limit exceeded: 30000 > 20000")
UNAVAILABLE = create_error(503, "Down for maintenance.")
LOW_BALANCE = "Your credit balance is too low to access the Anthropic API."


@pytest.fixture(autouse=True)
def configure_model(deployment, model):
    deployment.write_env(**model.settings, BOT0_MODEL_API_KEY=KEY)


def enqueue_prompt_events(*payloads, name="watch", **options):
    enqueue_events(store_trigger(name, response_prompt="Look.", **options), *payloads)


def run_attempts(deployment, round_count=3):
    """Run the retries that come before a provider's persistent errors open its breaker."""
    for _ in range(round_count):
        deployment.skip_backoff()
        process_events()


def run_probe(deployment):
    deployment.run_sql("UPDATE ctx0_circuit_breakers SET next_probe_at = now()")
    holds.release_holds()
    return process_events()


def list_completed_payloads(deployment):
    query = "SELECT payload FROM ctx0_trigger_events WHERE status = 'completed' ORDER BY finished_at"
    return [row["payload"] for row in deployment.run_sql(query)]


def fail_for_payload(model, payload, reply):
    model.intercept = lambda request: reply if payload in str(request.body["messages"]) else None


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        (REVOKED_KEY, "refused the key"),
        (create_error(403, "This project is suspended."), "refused the key"),
        (create_error(402, "Insufficient credits."), "is out of credit or quota"),
        (create_error(429, "Over your quota.", code="insufficient_quota"), "is out of credit or quota"),
        (create_error(400, LOW_BALANCE), "rejects every request"),
        (create_error(404, "The model was retired."), "rejects every request"),
        (UNAVAILABLE, "is unavailable"),
        ((200, b"<p>Log in to this network</p>", {}), "is unavailable"),
    ],
)
def test_outage_holds_events_alerts_once_and_ends_in_order(deployment, model, reply, summary):
    model.intercept = lambda _: reply
    enqueue_prompt_events(1, 2, 3, max_attempts=1, notify=True)
    process_events()
    for _ in range(3):
        run_probe(deployment)
    assert deployment.list_statuses("watch") == ["held"] * 3
    assert deployment.list_events("watch")[2]["reason"].startswith(f"provider outage: local:stub {summary}. ")
    assert list_notification_titles(deployment) == [f"Events are held: local:stub {summary}"]
    model.intercept = lambda _: None
    run_probe(deployment)
    assert list_completed_payloads(deployment) == [1, 2, 3]
    assert (
        list_notification_titles(deployment)[1:]
        == ["Held events continue: local:stub answers again"] + ["watch: item"] * 3
    )


@pytest.mark.parametrize(
    "create_reply",
    [
        lambda: create_error(403, f"The user's quota is not enough (request id: {uuid4().hex})"),
        lambda: (403, f"<html>Blocked. Ray ID {uuid4().hex}</html>".encode(), {}),
        lambda: (404, f"<html>The endpoint is offline. {uuid4()}</html>".encode(), {}),
        lambda: create_error(400, f"The budget is exceeded. Cost: 10.{uuid4().int}. Request: {uuid4()}"),
    ],
    ids=["403", "403-html", "404-html", "400"],
)
def test_outage_whose_message_varies_holds_events(deployment, model, create_reply):
    model.intercept = lambda _: create_reply()
    enqueue_prompt_events(1, 2)
    process_events()
    assert deployment.list_statuses("watch") == ["held"] * 2


def test_different_400_for_the_control_request_is_not_an_outage(deployment, model):
    model.replies = [create_error(400, "The prompt was flagged."), create_error(400, "A tool is required.")]
    enqueue_prompt_events(1, 2)
    process_events()
    assert deployment.list_statuses("watch") == ["failed", "completed"]


def test_anthropics_low_balance_is_exhausted_credit(deployment, model):
    deployment.write_env(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)
    model.intercept = lambda _: create_error(400, LOW_BALANCE, type="invalid_request_error")
    enqueue_prompt_events(1, 2)
    process_events()
    assert deployment.list_events("watch")[1]["reason"].endswith(
        f"is out of credit or quota. HTTP 400: {LOW_BALANCE}"
    )
    assert len(model.requests) == 1


def test_unreachable_server_holds_the_only_event_and_refunds_its_attempts(deployment):
    deployment.write_env(BOT0_MODEL="local:stub", BOT0_MODEL_BASE_URL=f"http://127.0.0.1:{deployment.port}")
    enqueue_prompt_events(1)
    run_attempts(deployment)
    [event] = deployment.list_events("watch")
    assert event["status"] == "held"
    assert event["attempts"] - event["excused_attempts"] == 0
    assert deployment.run_sql("SELECT 1 FROM ctx0_spend WHERE amount > 0") == []


def test_hanging_provider_holds_the_event_that_reaches_its_time_limit(deployment, model, monkeypatch):
    enqueue_prompt_events("first", name="import")
    process_events()
    monkeypatch.setattr(outage_detection, "CONTROL_TIMEOUT_SECONDS", 0.5)
    model.delay = 10
    enqueue_prompt_events(1, 2, max_session_seconds=2)
    process_events()
    assert deployment.list_statuses("watch") == ["held"] * 2


def test_transient_error_keeps_the_order_and_sends_no_alert(deployment, model):
    model.replies = [UNAVAILABLE] * 2
    enqueue_prompt_events(1, 2)
    run_attempts(deployment)
    assert list_completed_payloads(deployment) == [1, 2]
    assert list_notification_titles(deployment) == []


def test_open_breaker_sends_nothing_for_other_triggers_or_new_events(deployment, model):
    model.intercept = lambda _: REVOKED_KEY
    enqueue_prompt_events(1)
    process_events()
    enqueue_prompt_events(2, name="other")
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 3)
    process_events()
    holds.release_holds()
    assert process_events() == []
    assert deployment.list_statuses("watch") + deployment.list_statuses("other") == ["held"] * 3
    assert len(model.requests) == 1
    run_probe(deployment)
    assert len(model.requests) == 2
    model.intercept = lambda _: None
    run_probe(deployment)
    assert sorted(list_completed_payloads(deployment)) == [1, 2, 3]
    assert len(list_notification_titles(deployment)) == 2


def test_concurrent_failures_under_two_models_of_one_key_alert_once(deployment, model):
    model.intercept = lambda _: REVOKED_KEY
    enqueue_prompt_events(*range(10), concurrency=10)
    enqueue_prompt_events(*range(10), name="other", concurrency=10, response_model="local:other")
    process_events()
    assert len(list_notification_titles(deployment)) == 1
    model.intercept = lambda _: None
    run_probe(deployment)
    assert deployment.list_statuses("watch") + deployment.list_statuses("other") == ["completed"] * 20
    assert len(list_notification_titles(deployment)) == 2


def test_outage_of_one_model_does_not_affect_another_and_an_edit_releases_immediately(deployment, model):
    model.intercept = lambda request: (
        request.body["model"] == "retired" and create_error(404, "No such model.")
    )
    enqueue_prompt_events(1, response_model="local:retired")
    process_events()
    enqueue_prompt_events(2, name="other")
    process_events()
    assert list_completed_payloads(deployment) == [2]
    deployment.run_command("edit", "watch", "--model", "local:stub", "--yes")
    holds.release_holds()
    process_events()
    assert list_completed_payloads(deployment) == [2, 1]


def test_changed_key_releases_immediately_and_a_newer_event_does_not_overtake(deployment, model):
    model.intercept = lambda request: KEY in request.headers["authorization"] and REVOKED_KEY
    enqueue_prompt_events(1, 2)
    process_events()
    deployment.write_env(**model.settings, BOT0_MODEL_API_KEY="the-second-key")
    enqueue_events(triggers.find_trigger(OPERATOR, "watch"), 3)
    process_events()
    holds.release_holds()
    process_events()
    assert list_completed_payloads(deployment) == [1, 2, 3]
    assert list_notification_titles(deployment)[-1].startswith("Held events continue")


@pytest.mark.parametrize(
    ("name", "url_variable"),
    [
        ("local:stub", "BOT0_MODEL_BASE_URL"),
        ("anthropic:claude-sonnet-5-6", "ANTHROPIC_BASE_URL"),
        ("google:gemini-3.8-flash", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_corrected_proxy_is_used_by_the_next_probe(
    deployment, model, server, monkeypatch, name, url_variable
):
    for variable in [variable for variable in os.environ if variable.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    # Unlike 127.0.0.1, this loopback address does not bypass the proxy.
    variables = {"BOT0_MODEL": name, url_variable: f"http://127.0.0.2:{deployment.port}"}
    variables |= {"ANTHROPIC_API_KEY": KEY, "GOOGLE_API_KEY": KEY}
    server.reply = lambda _: (502, b"The proxy is down.", {})
    deployment.write_env(**variables, HTTP_PROXY=server.url)
    enqueue_prompt_events(1, max_attempts=1)
    process_events()
    assert "The proxy is down." in deployment.list_events("watch")[0]["reason"]
    deployment.write_env(**variables, HTTP_PROXY=model.url)
    run_probe(deployment)
    assert deployment.list_statuses("watch") == ["completed"]


def test_key_is_not_stored(deployment, model):
    model.intercept = lambda _: REVOKED_KEY
    enqueue_prompt_events(1)
    process_events()
    for table in ("circuit_breakers", "trigger_events", "sessions", "notifications"):
        [row] = deployment.run_sql(f"SELECT t::text AS text FROM ctx0_{table} t")
        assert KEY not in row["text"]


@pytest.mark.parametrize("command", [["why", "watch"], ["get", "watch"], ["doctor"]])
def test_cause_is_shown(deployment, model, command):
    model.intercept = lambda _: REVOKED_KEY
    enqueue_prompt_events(1)
    process_events()
    assert "local:stub refused the key. HTTP 401: The key [secret] was revoked." in deployment.run_command(
        *command
    )


def test_console_shows_the_cause_as_text(deployment, model, gateway):
    model.intercept = lambda _: create_error(402, "Add <b>credit</b>.")
    enqueue_prompt_events(1)
    process_events()
    with requests.Session() as browser:
        browser.get(users.build_login_url(OPERATOR))
        page = browser.get(f"{gateway}/triggers/watch")
    assert "is out of credit or quota. HTTP 402: Add &lt;b&gt;credit&lt;/b&gt;." in page.text


def test_replay_probes_immediately(deployment, model):
    model.replies = [create_error(402, "Insufficient credits.")]
    enqueue_prompt_events(1, 2)
    process_events()
    deployment.run_command("replay", "watch")
    process_events()
    assert list_completed_payloads(deployment) == [1, 2]


def test_test_run_reports_the_outage_and_its_success_ends_it(deployment, model):
    model.replies = [REVOKED_KEY] * 2
    enqueue_prompt_events(1)
    process_events()
    assert "was revoked" in deployment.get_error("test", "watch")
    deployment.run_command("test", "watch")
    assert deployment.list_statuses("watch")[0] == "pending"


def test_paused_trigger_does_not_take_the_probe(deployment, model):
    model.replies = [REVOKED_KEY]
    enqueue_prompt_events(1)
    process_events()
    enqueue_prompt_events(2, name="other")
    process_events()
    triggers.pause_trigger(triggers.find_trigger(OPERATOR, "watch").id)
    run_probe(deployment)
    assert list_completed_payloads(deployment) == [2]


def test_probe_waits_for_retry_after(deployment, model):
    model.intercept = lambda _: create_error(429, "Slow down.", {"Retry-After": "3600"})
    enqueue_prompt_events(1)
    run_attempts(deployment)
    [breaker] = deployment.run_sql(
        "SELECT extract(epoch FROM next_probe_at - now()) AS wait FROM ctx0_circuit_breakers"
    )
    assert breaker["wait"] > 3500
    assert len(model.requests) == 3


def test_provider_that_flaps_alerts_again_only_if_the_outage_persists(deployment, model):
    trigger = store_trigger(response_prompt="Look.", max_attempts=1)
    for payload in range(3):
        model.replies = [UNAVAILABLE] * 2
        enqueue_events(trigger, payload)
        process_events()
        run_probe(deployment)
    assert len(list_notification_titles(deployment)) == 2
    model.intercept = lambda _: UNAVAILABLE
    enqueue_events(trigger, 3)
    process_events()
    deployment.run_sql("UPDATE ctx0_circuit_breakers SET alert_at = alert_at - interval '10 min'")
    run_probe(deployment)
    assert len(list_notification_titles(deployment)) == 3


def test_event_held_between_tool_calls_repeats_no_tool_call(deployment, model):
    model.script = [create_tool_call("file_append", path="log", content="once\n")]
    model.intercept = lambda request: len(request.body["messages"]) > 2 and REVOKED_KEY
    enqueue_prompt_events(1, paths=[str(deployment.source)])
    process_events()
    model.intercept = lambda _: None
    run_probe(deployment)
    assert deployment.list_statuses("watch") == ["completed"]
    assert (deployment.source / "log").read_text() == "once\n"


def test_bad_event_is_deferred_after_three_attempts_and_keeps_retrying(deployment, model):
    fail_for_payload(model, "poison", create_error(500, "Internal error."))
    enqueue_prompt_events("poison", 1, 2, 3, 4, 5)
    run_attempts(deployment, 2)
    assert list_completed_payloads(deployment) == []
    run_attempts(deployment, 1)
    assert list_completed_payloads(deployment) == [1, 2, 3, 4, 5]
    assert list_notification_titles(deployment) == []
    model.intercept = lambda _: None
    run_attempts(deployment, 1)
    assert list_completed_payloads(deployment)[-1] == "poison"


@pytest.mark.parametrize(("status", "attempt_count"), [(500, 5), (400, 1), (403, 1), (404, 1)])
def test_bad_event_alone_in_its_queue_fails_and_opens_no_breaker(deployment, model, status, attempt_count):
    fail_for_payload(model, "poison", create_error(status, "Not this one."))
    enqueue_prompt_events("poison", max_attempts=5)
    run_attempts(deployment, attempt_count)
    assert deployment.list_statuses("watch") == ["failed"]
    assert list_notification_titles(deployment) == ["watch: a response failed"]


def test_bad_event_that_is_the_probe_does_not_prolong_the_outage(deployment, model):
    model.replies = [REVOKED_KEY]
    fail_for_payload(model, "poison", create_error(500, "Internal error."))
    enqueue_prompt_events("poison", 1)
    process_events()
    run_probe(deployment)
    run_attempts(deployment, 2)
    assert list_completed_payloads(deployment) == [1]


@pytest.mark.parametrize("bad_event_count", [1, 2])
@pytest.mark.parametrize(
    "reply",
    [
        create_error(500, "Internal error.", {"Retry-After": "30"}),
        create_error(429, "The request exceeds the limit of tokens per minute.", {"Retry-After": "60"}),
        PROMPT_LIMIT,
    ],
    ids=["500", "429", "402"],
)
def test_bad_events_that_open_the_breaker_fail_alone_and_alert_once(
    deployment, model, reply, bad_event_count
):
    fail_for_payload(model, "poison", reply)
    enqueue_prompt_events(*["poison"] * bad_event_count, 1, 2, max_attempts=4)
    run_attempts(deployment)
    for _ in range(bad_event_count):
        run_probe(deployment)
    run_attempts(deployment, 4 * bad_event_count)
    assert deployment.list_statuses("watch") == ["failed"] * bad_event_count + ["completed"] * 2
    assert list_completed_payloads(deployment) == [1, 2]
    assert sum(title.startswith("Events are held") for title in list_notification_titles(deployment)) == 1


def test_probe_rotates_among_triggers(deployment, model):
    fail_for_payload(model, "poison", PROMPT_LIMIT)
    enqueue_prompt_events(*["poison"] * 5)
    process_events()
    enqueue_prompt_events(1, name="other")
    process_events()
    deployment.run_sql("UPDATE ctx0_circuit_breakers SET next_probe_at = now()")
    holds.release_holds()
    assert deployment.list_statuses("other") == ["pending"]


def test_outage_that_returns_after_a_successful_probe_uses_no_attempts(deployment, model):
    replies = iter([PROMPT_LIMIT, create_completion()])
    model.intercept = lambda _: next(replies, PROMPT_LIMIT)
    enqueue_prompt_events(1, 2, max_attempts=1)
    process_events()
    run_probe(deployment)
    assert deployment.list_statuses("watch") == ["held"] * 2


def test_events_that_probed_a_real_outage_are_held_when_credit_covers_only_a_short_request(deployment, model):
    model.intercept = lambda _: PROMPT_LIMIT
    enqueue_prompt_events(1, "large", max_attempts=1)
    process_events()
    run_probe(deployment)
    fail_for_payload(model, "large", PROMPT_LIMIT)
    run_probe(deployment)
    assert deployment.list_statuses("watch") == ["completed", "held"]


def test_attempt_does_not_query_its_breaker_while_none_is_open(deployment, monkeypatch):
    find_open_breaker = Mock(wraps=circuit_breakers.find_open_breaker)
    monkeypatch.setattr(circuit_breakers, "find_open_breaker", find_open_breaker)
    enqueue_prompt_events(1)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
    assert not find_open_breaker.called
