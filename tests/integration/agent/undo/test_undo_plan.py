import os

import pytest

from bot0_dagster.agent.sandbox import seccomp_listener
from bot0_dagster.common import limits
from bot0_dagster.sources.file_watch import checkpoint
from bot0_dagster.sources.file_watch.file_events import Change
from bot0_dagster.sources.file_watch.tree import WatchedTree, read_file_stat
from tests.support.agent_runs import (
    needs_broker,
)
from tests.support.in_process import enqueue_events, load_agent_file, process_events, store_trigger
from tests.support.servers import create_tool_call
from tests.support.undo import LEDGER, count_kept_bytes, read_tree, undo_event


@pytest.mark.parametrize("mode", ["auto", "dangerously_auto"])
def test_bash_is_reversed_without_the_broker(deployment, run_event, monkeypatch, mode):
    monkeypatch.setattr(seccomp_listener, "is_supported", lambda: False)
    before = read_tree(deployment.source)
    event_id = run_event(
        create_tool_call("bash", command="> ledger.csv"), permission_mode=mode, auto_approve=["bash"]
    )
    assert count_kept_bytes(deployment) == len(LEDGER)
    undo_event(event_id)
    assert read_tree(deployment.source) == before


def test_undoing_an_append_keeps_the_rows_of_later_events(deployment, run_event):
    first, second, _ = (
        run_event(create_tool_call("file_append", path="ledger.csv", content=f"{n},1\n")) for n in "abc"
    )
    undo_event(first)
    undo_event(second)
    assert (deployment.source / "ledger.csv").read_bytes() == LEDGER + b"c,1\r\n"


@needs_broker
def test_an_append_that_another_event_interleaved_is_skipped(deployment, run_event, model):
    trigger = store_trigger(response_prompt="Go.", paths=[str(deployment.source)], concurrency=2)
    waiting = "(echo a; touch open; until grep -q theirs other.txt; do sleep 0.05; done; echo b) >> other.txt"
    appending = "until [ -e open ]; do sleep 0.05; done; echo theirs >> other.txt"
    model.script = lambda body: [
        create_tool_call("bash", command=waiting if "first" in str(body["messages"][1]) else appending)
    ]
    first_id, _ = enqueue_events(trigger, "first", "second")
    process_events()
    assert "another event appended to it at the same time" in undo_event(str(first_id))
    assert "theirs" in (deployment.source / "other.txt").read_text()


@needs_broker
def test_undo_keeps_the_only_copy_of_a_large_file(deployment, run_event):
    os.truncate(deployment.write_file("source/large.bin", ""), limits.UNDO_EVENT_BYTES + 1)
    undo_event(
        run_event(
            create_tool_call("bash", command="cp large.bin renamed.bin; rm large.bin"),
            auto_approve=["file_delete"],
        ),
        force=True,
    )
    assert (deployment.source / "renamed.bin").exists()


def test_a_restored_file_does_not_fire_its_own_watch(deployment, model):
    deployment.write_env(**model.settings)
    invoice = deployment.write_file("inbox/a.txt", "An invoice.")
    trigger = load_agent_file(deployment.write_agent("watcher", "trigger: {type: watch, paths: [inbox]}"))
    model.script = [create_tool_call("file_move", source="inbox/a.txt", destination="done/")]
    [event_id] = enqueue_events(trigger, 1)
    process_events()
    undo_event(str(event_id))
    change = Change(read_file_stat(str(invoice)), 0)
    checkpoint.commit_changes(trigger, WatchedTree(trigger), {str(invoice): change}, [])
    assert invoice.read_text() == "An invoice."
    assert deployment.list_statuses("watcher") == ["completed"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_undoing_an_append_does_not_join_two_rows(deployment, run_event, ending):
    log = deployment.source / "log.csv"
    log.write_bytes(f"id{ending}1".encode())
    first, second, _ = (
        run_event(create_tool_call("file_append", path="log.csv", content=f"{n}\n")) for n in "234"
    )
    undo_event(first)
    assert log.read_bytes().decode() == f"id{ending}1{ending}3{ending}4{ending}"
    undo_event(second)
    assert log.read_bytes().decode() == f"id{ending}1{ending}4{ending}"


def test_a_read_only_file_is_restored_with_its_mode(deployment, run_event):
    ledger = deployment.source / "ledger.csv"
    ledger.chmod(0o444)
    undo_event(run_event(create_tool_call("file_move", source="other.txt", destination="ledger.csv")))
    assert ledger.read_bytes() == LEDGER
    assert ledger.stat().st_mode & 0o777 == 0o444


def test_a_symbolic_link_is_restored_as_a_link(deployment, run_event):
    for name in ("moved", "deleted"):
        (deployment.source / name).symlink_to("other.txt")
    before = read_tree(deployment.source)
    calls = [
        create_tool_call("file_move", source="moved", destination="ledger.csv"),
        create_tool_call("file_delete", path="deleted"),
    ]
    undo_event(run_event(calls, auto_approve=["file_delete"]))
    assert read_tree(deployment.source) == before


def test_a_move_is_never_undone_over_a_new_file(deployment, run_event):
    event_id = run_event(create_tool_call("file_move", source="other.txt", destination="moved.txt"))
    newer = deployment.write_file("source/other.txt", "newer")
    undo_event(event_id, force=True)
    assert newer.read_text() == "newer"
