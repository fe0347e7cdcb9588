"""`/healthz` and `bot0 doctor` report what is stuck, and nothing else."""

import pytest
import requests

from bot0_dagster.db import claims, daemons, polls
from bot0_dagster.services import health
from bot0_dagster.sources.polling.engine.poller import LEASE_MARGIN_SECONDS
from tests.support.deployment import HANGING
from tests.support.in_process import (
    deploy_pushed,
    enqueue_events,
    load_agent_file,
    poll_trigger,
    process_events,
    store_trigger,
)

PRIVATE_NAME = "private-name"


@pytest.fixture
def get_report(deployment, gateway):
    """Return the status code and the problem codes, for a daemon that has been ticking for an hour."""
    deployment.write_env()

    def get_status_and_codes():
        deployment.run_sql(
            """UPDATE ctx0_daemons
               SET last_heartbeat_at = now(), last_tick_at = now(), since = now() - interval '1 h'"""
        )
        response = requests.get(f"{gateway}/healthz", timeout=30)
        assert PRIVATE_NAME not in response.text
        return response.status_code, [problem["code"] for problem in response.json().get("problems", [])]

    yield get_status_and_codes
    daemons.mark_offline()


def store_overdue_trigger(deployment, overdue_seconds, name=PRIVATE_NAME, **options):
    trigger = store_trigger(name, **options)
    deployment.make_due(name, -overdue_seconds)
    deployment.run_sql("UPDATE ctx0_triggers SET updated_at = now() - interval '1 h'")
    return trigger


def offer_events(deployment, age_seconds):
    """Offer twice, `age_seconds` apart, as the inbox does for events that no run claims."""
    claims.offer_events(daemons.get_local_daemon().id, 100)
    deployment.run_sql(
        """UPDATE ctx0_trigger_events SET offered_at = offered_at - %s * interval '1 s',
               first_offered_at = first_offered_at - %s * interval '1 s'""",
        age_seconds,
        age_seconds,
    )
    claims.offer_events(daemons.get_local_daemon().id, 100)


def start_poll_earlier(trigger, seconds_ago):
    polls.acquire_lease(trigger.id, trigger.source.timeout_seconds + LEASE_MARGIN_SECONDS - seconds_ago)


def test_an_overdue_poll_is_fatal_when_no_poll_starts(deployment, get_report):
    store_overdue_trigger(deployment, 90)
    assert get_report() == (503, ["polls_overdue"])


@pytest.mark.parametrize(("overdue_seconds", "expected_codes"), [(90, []), (400, ["polls_overdue"])])
def test_a_burst_that_progresses_is_reported_only_when_very_late(
    deployment, get_report, overdue_seconds, expected_codes
):
    store_overdue_trigger(deployment, overdue_seconds)
    store_trigger("other")
    poll_trigger("other")
    assert get_report() == (200, expected_codes)


@pytest.mark.parametrize("status", ["paused", "disabled", "error_paused"])
def test_a_trigger_that_is_not_active_is_not_overdue(deployment, get_report, status):
    store_overdue_trigger(deployment, 900, auto_resume=True)
    deployment.run_sql("UPDATE ctx0_triggers SET status = %s", status)
    assert get_report() == (200, [])


def test_a_trigger_that_has_just_resumed_is_not_overdue(deployment, get_report):
    store_overdue_trigger(deployment, 900)
    deployment.run_command("pause", PRIVATE_NAME)
    deployment.run_command("resume", PRIVATE_NAME)
    assert get_report() == (200, [])


@pytest.mark.parametrize(
    ("last_duration_ms", "running_seconds", "expected_codes"),
    [(50, 1, []), (50, 120, ["polls_hanging"]), (100_000, 120, [])],
)
def test_a_poll_hangs_if_it_is_unusually_slow(
    deployment, get_report, last_duration_ms, running_seconds, expected_codes
):
    trigger = store_overdue_trigger(deployment, 900, timeout_seconds=600)
    poll_trigger(PRIVATE_NAME)
    deployment.run_sql("UPDATE ctx0_trigger_polls SET duration_ms = %s", last_duration_ms)
    start_poll_earlier(trigger, running_seconds)
    assert get_report() == (200, expected_codes)


def test_a_recent_timeout_is_reported(deployment, get_report):
    store_trigger(PRIVATE_NAME, HANGING, script_name="a.sh", timeout_seconds=0.2)
    poll_trigger(PRIVATE_NAME)
    assert get_report() == (200, ["polls_hanging"])


@pytest.mark.parametrize(("age_seconds", "expected"), [(25, (200, [])), (90, (503, ["events_unclaimed"]))])
def test_an_event_that_no_run_claims_is_fatal(deployment, get_report, age_seconds, expected):
    enqueue_events(store_trigger(PRIVATE_NAME), "a")
    offer_events(deployment, age_seconds)
    assert get_report() == expected


@pytest.mark.parametrize(
    "update",
    [
        "ctx0_triggers SET status = 'paused'",
        "ctx0_triggers SET external = true",
        "ctx0_trigger_events SET available_at = now() + interval '1 h'",
        "ctx0_trigger_events SET offered_at = NULL",
    ],
    ids=["paused", "external", "backoff", "just released"],
)
def test_an_event_that_waits_for_a_reason_is_not_stuck(deployment, get_report, update):
    enqueue_events(store_trigger(PRIVATE_NAME), "a")
    offer_events(deployment, 900)
    deployment.run_sql(f"UPDATE {update}")
    assert get_report() == (200, [])


def test_a_backlog_that_runs_are_working_through_is_not_stuck(deployment, get_report):
    trigger = store_trigger(PRIVATE_NAME)
    enqueue_events(trigger, "a")
    process_events()
    enqueue_events(trigger, "b")
    offer_events(deployment, 900)
    assert get_report() == (200, [])


def test_a_hook_without_its_secret_is_degraded_until_it_is_set(deployment, get_report):
    deploy_pushed("generated", type="webhook", webhook_scheme="token")
    deploy_pushed(PRIVATE_NAME, type="webhook", webhook_scheme="token", webhook_secret_env=["SECRET"])
    assert get_report() == (200, ["secret_missing"])
    assert f"every delivery gets a 503. Affected: {PRIVATE_NAME}." in deployment.run_command("doctor")
    deployment.write_env(SECRET="secret")
    assert get_report() == (200, [])


def test_a_missing_working_directory_is_degraded(deployment, get_report):
    (directory := deployment.workspace / PRIVATE_NAME).mkdir()
    store_trigger(cwd=str(directory))
    directory.rmdir()
    assert get_report() == (200, ["directory_missing"])


def test_an_agent_file_of_another_workspace_is_degraded(deployment, get_report, tmp_path):
    load_agent_file(deployment.write_agent(PRIVATE_NAME, "command: cat"))
    assert get_report() == (200, [])
    path = str(tmp_path / "agents" / f"{PRIVATE_NAME}.md")
    deployment.run_sql(
        "UPDATE ctx0_triggers SET agent_file = agent_file || jsonb_build_object('path', %s::text)", path
    )
    assert get_report() == (200, ["agent_file_not_served"])


def test_doctor_fails_and_names_the_stuck_trigger(deployment, get_report):
    store_overdue_trigger(deployment, 90)
    get_report()
    deployment.run_sql("UPDATE ctx0_daemons SET last_heartbeat_at = now() + interval '1 min'")
    process = deployment.start_command("doctor")
    assert f"over {health.STALL_SECONDS} s late. Affected: {PRIVATE_NAME}." in process.communicate()[0]
    assert process.returncode != 0
