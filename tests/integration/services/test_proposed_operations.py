import pytest
import requests

from bot0_dagster.db import proposals, signing
from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.db import users as user_rows
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import approvals, events, triggers
from tests.support.in_process import enqueue_events, load_agent_file, store_trigger
from tests.support.trigger_tool import (
    DELETE,
    INITIAL_SNAPSHOT,
    NOTE_ID,
    approve_request,
    call_action,
    store_used_trigger,
    submit_request,
    take_snapshot,
)

# The arguments of each operation, and its effect on the snapshot of the `trigger` fixture.
OPERATIONS = {
    "pause": ({"action": "pause", "trigger": "watch"}, {"status": "paused"}),
    "reset_state": ({"action": "reset_state", "trigger": "watch"}, {"state": {}}),
    "replay": ({"action": "replay", "trigger": "watch"}, {"events": ["pending"]}),
    "dismiss_note": ({"action": "notes", "dismiss": NOTE_ID}, {"note": "dismissed"}),
    "resolve_note": ({"action": "notes", "resolve": NOTE_ID}, {"note": "resolved"}),
}


@pytest.fixture
def trigger(deployment):
    return store_used_trigger(deployment)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_applies_only_once_it_is_approved(deployment, trigger, operation):
    arguments, effect = OPERATIONS[operation]
    approvals.deny_request(OPERATOR, str(submit_request(**arguments).id))
    request = submit_request(**arguments)
    assert request.tool == operation
    assert take_snapshot(deployment) == INITIAL_SNAPSHOT
    approve_request(request)
    assert take_snapshot(deployment) == INITIAL_SNAPSHOT | effect


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_signed_link_shows_and_applies_an_operation(deployment, trigger, gateway, operation):
    arguments, effect = OPERATIONS[operation]
    url = signing.build_approval_url(user_rows.get_current_user_id(OPERATOR), submit_request(**arguments).id)
    assert "A model asks to" in requests.get(url).text
    assert "This request is approved" in requests.post(url, data={"verb": "approve"}).text
    assert take_snapshot(deployment) == INITIAL_SNAPSHOT | effect


def test_an_approval_does_not_apply_to_a_newer_trigger_with_the_same_name(trigger):
    request = submit_request(**DELETE)
    triggers.delete_trigger(trigger)
    store_trigger()
    with pytest.raises(Bot0Error, match="deleted since"):
        approve_request(request)
    assert len(triggers.list_triggers(OPERATOR)) == 1


def test_a_replay_skips_events_that_were_not_shown_or_were_cancelled_since(deployment, trigger):
    [cancelled_id] = enqueue_events(trigger, "shown")
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'held' WHERE id = %s", cancelled_id)
    request = submit_request("replay", trigger="watch")
    events.cancel_events(OPERATOR, str(cancelled_id))
    enqueue_events(trigger, "later")
    deployment.run_sql("UPDATE ctx0_trigger_events SET status = 'failed' WHERE status = 'pending'")
    approve_request(request)
    assert deployment.list_statuses("watch") == ["pending", "cancelled", "failed"]


def test_the_replay_of_one_event_shows_its_payload(deployment, trigger):
    request = submit_request("replay", event=str(deployment.list_events("watch")[0]["id"]))
    assert request.arguments["effects"]["payload"] == '"an event"'
    assert approve_request(request).replayed == 1


@pytest.mark.parametrize(("status", "expected"), [("error_paused", "active"), ("paused", "paused")])
def test_a_model_resumes_without_approval_only_after_an_auto_pause(deployment, trigger, status, expected):
    trigger_rows.revise_trigger(trigger.id, status=status)
    call_action("resume", trigger="watch")
    assert deployment.get_trigger("watch")["status"] == expected


def test_the_delete_of_a_file_defined_trigger_is_refused_without_a_request(deployment):
    load_agent_file(deployment.write_agent("watch"))
    with pytest.raises(Bot0Error, match="Change that file instead"):
        call_action(**DELETE)
    assert proposals.list_pending_proposals(OPERATOR) == []
