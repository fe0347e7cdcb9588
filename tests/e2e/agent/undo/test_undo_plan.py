import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.agent_runs import (
    needs_broker,
)
from tests.support.servers import create_tool_call
from tests.support.undo import LEDGER, read_tree, undo_event

NAMES = st.sampled_from(["ledger.csv", "other.txt", "new/a.txt"])
TEXTS = st.sampled_from(["", "a", "b\n", "other"])
CALLS = st.one_of(
    *(
        st.builds(create_tool_call, st.just(tool), path=NAMES, content=TEXTS)
        for tool in ("file_write", "file_append")
    ),
    st.builds(create_tool_call, st.just("file_edit"), path=NAMES, old_text=TEXTS, new_text=TEXTS),
    st.builds(create_tool_call, st.just("file_move"), source=NAMES, destination=NAMES),
    st.builds(create_tool_call, st.just("file_delete"), path=NAMES),
    st.builds(
        create_tool_call,
        st.just("bash"),
        command=st.builds("echo x {} {}".format, st.sampled_from([">", ">>"]), NAMES),
    ),
)


@needs_broker
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(CALLS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_undoing_events_newest_first_passes_through_each_earlier_state(deployment, run_event, scripts):
    history = []
    for script in scripts:
        history.append((read_tree(deployment.source), run_event(script, auto_approve=["file_delete"])))
    for before, event_id in reversed(history):
        assert not any(undo_event(event_id))
        assert read_tree(deployment.source) == before


def test_a_cancelled_command_can_be_undone(deployment, run_event):
    event_id = run_event(
        create_tool_call("bash", command="> ledger.csv; sleep 60"),
        max_session_seconds=3,
        auto_approve=["bash"],
    )
    assert deployment.list_statuses("watch") == ["failed"]
    undo_event(event_id)
    assert (deployment.source / "ledger.csv").read_bytes() == LEDGER


def test_the_api_shows_the_steps_until_it_is_confirmed(deployment, run_event, gateway):
    event_id = run_event(create_tool_call("file_write", path="ledger.csv", content=""))
    headers = {"Authorization": f"Bearer {deployment.run_command('tokens', 'create').strip()}"}
    url = f"{gateway}/api/events/{event_id}/undo"
    assert requests.post(url, headers=headers, timeout=60).json()["applied"] is False
    assert (deployment.source / "ledger.csv").read_bytes() == b""
    requests.post(url, params={"confirm": True}, headers=headers, timeout=60).raise_for_status()
    assert (deployment.source / "ledger.csv").read_bytes() == LEDGER


def test_undo_lists_its_steps_and_requires_confirmation(deployment, run_event):
    event_id = run_event(create_tool_call("file_write", path="ledger.csv", content=""))
    process = deployment.start_command("undo", event_id[:8])
    stdout, error = process.communicate()
    assert stdout == f"Will restore {deployment.source}/ledger.csv ({len(LEDGER)} bytes).\n"
    assert "add --yes" in error
    assert (deployment.source / "ledger.csv").read_bytes() == b""
    deployment.run_command("undo", event_id[:8], "--yes")
    assert (deployment.source / "ledger.csv").read_bytes() == LEDGER
    assert "nothing to undo" in deployment.run_command("undo", event_id)


def test_a_later_change_is_kept_unless_forced(deployment, run_event):
    event_id = run_event(
        [create_tool_call("file_write", path=name, content="x") for name in ("ledger.csv", "other.txt")]
    )
    ledger = deployment.write_file("source/ledger.csv", "edited by the owner")
    process = deployment.start_command("undo", event_id, "--yes")
    stdout, error = process.communicate()
    assert f"Will not restore {ledger} ({len(LEDGER)} bytes): it has changed since." in stdout
    assert "--force" in error
    assert ledger.read_text() == "edited by the owner"
    assert (deployment.source / "other.txt").read_text() == "other\n"
    assert "although it has changed since" in deployment.run_command("undo", event_id, "--yes", "--force")
    assert ledger.read_bytes() == LEDGER
