"""`bot0 test` sends the model what a live event would, and has no side effects unless it is `--live`."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import inline_runs
from bot0_dagster.sources.schedule import dispatcher
from tests.support.agent_runs import (
    approve_first_request,
)
from tests.support.in_process import (
    deploy_pushed,
    enqueue_events,
    load_agent_file,
    process_events,
    store_trigger,
)
from tests.support.model_stubs import get_request_text
from tests.support.servers import create_tool_call


@pytest.fixture(autouse=True)
def configure_model(deployment, model, server):
    deployment.write_env(
        **model.settings, TOKEN="a-real-token", BOT0_NOTIFY=f"json://{server.address}/notify"
    )


def test_a_test_that_waited_for_approval_stays_simulated(deployment, model):
    store_trigger(response_prompt="Go.", paths=[str(deployment.source)], permission_mode="ask")
    model.script = [
        create_tool_call("file_read", path="items"),
        create_tool_call("file_write", path="made", content="x"),
    ]
    assert inline_runs.run_test(OPERATOR, "watch").status == "waiting"
    approve_first_request(deployment)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
    assert not (deployment.source / "made").exists()


def test_a_schedule_gets_its_live_prompt_and_a_test_is_excluded_from_the_history(deployment, model):
    load_agent_file(
        deployment.write_agent("mine", "trigger: {type: schedule, every: 1h, input: 'It runs {schedule}.'}")
    )
    inline_runs.run_test(OPERATOR, "mine")
    test_request = get_request_text(model)
    deployment.make_due("mine")
    dispatcher.fire_due_schedules()
    process_events()
    assert get_request_text(model) == test_request


def test_a_payload_that_the_filter_would_drop_is_reported(deployment):
    deploy_pushed(type="webhook", webhook_scheme="token", payload_filter="total > `5`")
    assert "filter would drop" in inline_runs.run_test(OPERATOR, "watch", payload={"total": 1}).warnings[0]


def test_a_digest_trigger_is_tested_with_its_held_events(deployment, model):
    enqueue_events(store_trigger(response_prompt="Go.", digest="1h"), "first", "second")
    inline_runs.run_test(OPERATOR, "watch")
    assert 'Event type: "digest"\n{"count": 2' in model.prompts[0]
    assert deployment.list_statuses("watch") == ["held", "held", "completed"]
    inline_runs.run_test(OPERATOR, "watch", payload={"mine": 1})
    assert 'Event type: "digest"\n{"count": 1' in model.prompts[1]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_instructions_have_the_date_in_the_triggers_time_zone(deployment, model, zone):
    load_agent_file(
        deployment.write_agent(
            "mine", f"trigger: {{type: schedule, every: 1h, timezone: {zone}}}", "Shell: !`date +%F`"
        )
    )
    dates = {f"{datetime.now(ZoneInfo(zone)):%F}"}
    inline_runs.run_test(OPERATOR, "mine")
    dates.add(f"{datetime.now(ZoneInfo(zone)):%F}")
    instruction_dates = re.findall(r"\d{4}-\d\d-\d\d", model.instructions)
    assert len(instruction_dates) == 2
    assert set(instruction_dates) <= dates


def test_a_watch_with_no_event_yet_is_tested_on_its_newest_file(deployment, model):
    invoice = deployment.write_file("inbox/invoice.txt", "Total: 3")
    load_agent_file(deployment.write_agent("mine", "trigger: {type: watch, paths: [inbox]}"))
    inline_runs.run_test(OPERATOR, "mine")
    assert model.prompts[0].startswith("A file was created.")
    assert str(invoice) in model.prompts[0]
