import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot0_dagster.common import limits
from tests.support.agent_runs import (
    needs_broker,
)
from tests.support.servers import create_tool_call
from tests.support.undo import read_tree, undo_event
from tests.support.waiting import wait_until


@needs_broker
@pytest.mark.parametrize(
    "command",
    [
        "> ledger.csv",
        "sort ledger.csv -o ledger.csv",
        "echo x | tee ledger.csv other.txt new.txt",
        "cp other.txt ledger.csv",
        "truncate -s 3 ledger.csv",
        "printf XX | dd of=ledger.csv conv=notrunc",
        "printf XX 1<> ledger.csv",
        "echo a >> ledger.csv; echo b > ledger.csv; echo c >> ledger.csv",
        "mkdir -p a/b; cd a/b; echo x > new; echo y > ../../ledger.csv",
        "for row in $(seq 50); do echo $row >> ledger.csv; done",
        "(echo a; echo b >&2; echo c) >> ledger.csv 2>> ledger.csv",
        "for row in a b; do (flock 9; echo $row >&9) 9>> ledger.csv; done",
        "exec 3< ledger.csv; echo x > /dev/fd/3",
        "(echo x > /dev/stdout) >> ledger.csv",
        """perl -e 'open F, ">>ledger.csv"; truncate F, 0'""",
        """perl -e 'truncate "ledger.csv", 1'""",
        """perl -e 'open F, ">>ledger.csv"; fcntl F, 4, 0; sysseek F, 0, 0; syswrite F, "XX"'""",
    ],
)
def test_undo_reverses_bash(deployment, run_event, command):
    before = read_tree(deployment.source)
    event_id = run_event(create_tool_call("bash", command=command))
    assert read_tree(deployment.source) != before
    undo_event(event_id)
    assert read_tree(deployment.source) == before


@needs_broker
@pytest.mark.parametrize(
    "command",
    [
        "rm ledger.csv",
        "mv other.txt ledger.csv",
        "sed -i s/3/4/ ledger.csv",
        "gzip -c ledger.csv > ledger.gz && rm ledger.csv",
        "mv reports old; rm -r old",
        "mv other.txt a; mv ledger.csv other.txt; echo x >> other.txt; echo y > ledger.csv",
        "mv other.txt a; mkdir other.txt; mv a other.txt/a",
        "rm link; mv ledger.csv link",
        "mv ledger.csv $TMPDIR/a; echo x > $TMPDIR/b; mv $TMPDIR/b other.txt",
    ],
)
def test_undo_reverses_bash_that_may_delete(deployment, run_event, model, command):
    deployment.write_file("source/reports/2026/may.txt", "May")
    (deployment.source / "link").symlink_to("other.txt")
    before = read_tree(deployment.source)
    event_id = run_event(create_tool_call("bash", command=command), auto_approve=["file_delete"])
    assert model.results[0].startswith("Exit code 0")
    assert read_tree(deployment.source) != before
    undo_event(event_id)
    assert read_tree(deployment.source) == before


@needs_broker
def test_bash_can_move_a_large_file_but_requires_approval_to_replace_one(deployment, run_event):
    large = deployment.write_file("source/large.bin", "")
    os.truncate(large, limits.UNDO_EVENT_BYTES + 1)
    undo_event(
        run_event(create_tool_call("bash", command="mv large.bin renamed.bin"), auto_approve=["file_delete"])
    )
    run_event(create_tool_call("bash", command="mv other.txt large.bin"))
    assert deployment.list_statuses("watch") == ["completed", "waiting"]
    assert large.stat().st_size == limits.UNDO_EVENT_BYTES + 1


@needs_broker
def test_undo_keeps_what_another_program_appended_during_the_command(deployment, run_event):
    log = deployment.source / "other.txt"

    def append_own_row():
        wait_until(lambda: "first" in log.read_text())
        with log.open("a") as file:
            file.write("owner\n")

    command = (
        "echo first >> other.txt; until grep -q owner other.txt; do sleep 0.05; done; echo last >> other.txt"
    )
    with ThreadPoolExecutor(1) as thread:
        thread.submit(append_own_row)
        event_id = run_event(create_tool_call("bash", command=command))
    undo_event(event_id)
    assert log.read_text() == "other\nowner\n"
