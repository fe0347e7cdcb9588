import os
from datetime import timedelta

import pytest

from bot0_dagster.common import limits
from bot0_dagster.db import retention
from tests.support.agent_runs import (
    approve_first_request,
    list_approval_requests,
    needs_broker,
)
from tests.support.in_process import process_events
from tests.support.servers import create_tool_call
from tests.support.undo import LEDGER, count_kept_bytes, undo_event


@needs_broker
def test_appending_to_or_moving_a_large_file_copies_nothing(deployment, run_event):
    log = deployment.source / "large.log"
    with log.open("wb") as file:
        file.write(b"line\n" * limits.MB)
        file.seek(2 * limits.UNDO_EVENT_BYTES)
        file.write(b"line\n" * limits.MB)
    size = log.stat().st_size
    event_id = run_event(
        create_tool_call("file_append", path="large.log", content="a\n"),
        create_tool_call("bash", command="echo b >> large.log; tail -n 2 large.log | sort -o tail.txt"),
        create_tool_call("file_move", source="large.log", destination="archive/"),
    )
    assert deployment.list_statuses("watch") == ["completed"]
    assert (deployment.source / "tail.txt").read_text() == "a\nb\n"
    assert count_kept_bytes(deployment) == 0
    undo_event(event_id)
    assert log.stat().st_size == size


def test_repeated_edits_keep_one_copy(deployment, run_event):
    run_event(
        [
            create_tool_call("file_edit", path="ledger.csv", old_text=str(n), new_text=str(n + 1))
            for n in (3, 4, 5)
        ]
    )
    assert count_kept_bytes(deployment) == len(LEDGER)


@pytest.mark.parametrize(
    "overwrite",
    [
        create_tool_call("file_write", path="large.bin", content="x"),
        create_tool_call("file_move", source="ledger.csv", destination="large.bin"),
        pytest.param(
            create_tool_call("bash", command="echo a >> other.txt; echo x > large.bin"), marks=needs_broker
        ),
    ],
)
def test_over_the_event_limit_the_call_requires_approval_and_changes_nothing(
    deployment, run_event, overwrite
):
    large = deployment.write_file("source/large.bin", "")
    os.truncate(large, limits.UNDO_EVENT_BYTES + 1)
    event_id = run_event(overwrite)
    [request] = list_approval_requests(deployment)
    assert "64 MB for an event" in request["reason"]
    assert large.stat().st_size == limits.UNDO_EVENT_BYTES + 1
    assert (deployment.source / "other.txt").read_text() == "other\n"
    approve_first_request(deployment)
    process_events()
    assert deployment.list_statuses("watch") == ["completed"]
    assert large.stat().st_size < 100
    assert "was not kept" in deployment.start_command("undo", event_id).communicate()[0]


def test_over_the_total_limit_the_call_requires_approval(deployment, run_event, monkeypatch):
    monkeypatch.setattr(limits, "UNDO_TOTAL_BYTES", len(LEDGER) + 2)
    for name in ("ledger.csv", "other.txt"):
        run_event(create_tool_call("file_write", path=name, content=""))
    assert deployment.list_statuses("watch") == ["completed", "waiting"]


def test_kept_content_is_deleted_with_its_event(deployment, run_event):
    run_event(create_tool_call("file_write", path="ledger.csv", content=""))
    retention.prune_history(timedelta(0), timedelta(0))
    assert count_kept_bytes(deployment) == 0


def test_an_append_by_unconfined_bash_keeps_no_copy(deployment, run_event):
    event_id = run_event(
        create_tool_call("bash", command="echo a >> ledger.csv"), permission_mode="dangerously_auto"
    )
    assert count_kept_bytes(deployment) == 0
    undo_event(event_id)
    assert (deployment.source / "ledger.csv").read_bytes() == LEDGER
