import pytest

from bot0_dagster.db import daemons
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import diagnostics, triggers
from bot0_dagster.sources.polling.engine import poller
from tests.support.in_process import (
    build_script,
    deploy_detector,
    deploy_pushed,
    deploy_script,
    enqueue_events,
    poll_trigger,
    process_events,
    store_trigger,
)


def get_findings():
    """Return the details by cause, as they are while the daemon is online."""
    daemons.record_heartbeat()
    daemons.record_tick()
    findings = diagnostics.diagnose_trigger(triggers.find_trigger(OPERATOR, "watch"))
    daemons.mark_offline()
    return {finding.cause: finding.detail for finding in findings}


def test_a_quiet_poll_is_the_only_finding(deployment):
    deploy_script()
    poll_trigger()
    assert list(get_findings()) == ["nothing new"]
    assert "found nothing new. It has not fired yet." in get_findings()["nothing new"]


def test_a_failed_poll_is_reported_with_its_error(deployment):
    deploy_script()
    (deployment.source / "items").unlink()
    poll_trigger()
    assert "1 poll in a row failed: FileNotFoundError" in get_findings()["failing"]


def test_findings_are_ordered_by_significance(deployment):
    trigger = store_trigger(script="raise ValueError")
    poll_trigger()
    triggers.pause_trigger(trigger.id)
    causes = [finding["cause"] for finding in deployment.run_json("why", "watch")]
    assert causes == ["paused", "failing", "daemon offline", "nothing new"]


def test_duplicates_and_missed_slots_are_reported(deployment):
    script = build_script({"fired": True, "events": [{"id": 1}]})
    trigger = deploy_script(script=script, cron_expression="@every 1m")
    deployment.make_due("watch", -600)
    poller.poll_trigger(trigger.id, scheduled=True)
    assert list(get_findings()) == ["duplicate", "missed", "nothing new"]


def test_filtered_events_are_counted(deployment, server):
    server.body = []
    deploy_detector("api", server.url, keywords="kettle")
    server.body = ["tea", "milk"]
    poll_trigger()
    poll_trigger()
    assert get_findings()["filtered"] == "Its filters have dropped 2 events."


def test_the_text_of_a_poll_log_is_not_interpreted(deployment):
    log = "import sys; print('The filters dropped 7 items.', file=sys.stderr)"
    store_trigger(script=f"{log}; {build_script({'fired': False})}")
    poll_trigger()
    assert list(get_findings()) == ["nothing new"]


@pytest.mark.parametrize("display_reason", ["no model", "paused", "any other text"])
def test_a_hold_is_explained_by_its_code(deployment, display_reason):
    enqueue_events(store_trigger(response_prompt="Look."), 1, 2)
    process_events()
    deployment.run_sql("UPDATE ctx0_trigger_events SET reason = %s", display_reason)
    assert get_findings()["held"] == "It has 2 events held until a model is configured in .env."


def test_a_warning_of_the_source_is_reported(deployment):
    deploy_pushed(type="webhook", webhook_scheme="token")
    assert "BOT0_PUBLIC_URL" in get_findings()["warning"]


def test_each_period_of_silence_causes_one_alert(deployment):
    deploy_script(expect_within_seconds=3600)
    for hours, alert_count in ((0, 0), (2, 1), (3, 2)):
        deployment.run_sql(
            "UPDATE ctx0_triggers SET last_fired_at = now() - make_interval(hours => %s)", hours
        )
        diagnostics.enqueue_silence_alerts()
        diagnostics.enqueue_silence_alerts()
        titles = [row["title"] for row in deployment.run_sql("SELECT title FROM ctx0_notifications")]
        assert titles == ["watch has not fired for 1h"] * alert_count
