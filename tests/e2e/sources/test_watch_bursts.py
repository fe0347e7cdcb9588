"""Watch triggers under a notification overflow, and in a loop of agents."""

import signal
import subprocess
import sys
import time

import pytest

from bot0_dagster.common import limits
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import events
from tests.support.in_process import process_events
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until
from tests.support.watches import open_watch


@pytest.fixture
def watch(deployment, model):
    deployment.write_env(**model.settings)
    with open_watch(deployment) as harness:
        yield harness


def test_changes_while_stopped_or_lost_to_an_overflow_fire_once(deployment, watch):
    watch.load_trigger()
    deployment.write_file("in/while-stopped", "x")
    program = (
        "from bot0_dagster.sources.file_watch.watcher_pool import WatcherPool\n"
        "WatcherPool().sync_watchers(); input()"
    )
    count_query = (
        "SELECT count(*) AS events, count(DISTINCT payload->>'path') AS files FROM ctx0_trigger_events"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=deployment.workspace, stdin=subprocess.PIPE
    ) as process:
        try:
            wait_until(watch.list_changes)
            process.send_signal(signal.SIGSTOP)
            for index in range(20_000):
                (watch.directory / str(index)).write_text("x")
            process.send_signal(signal.SIGCONT)
            wait_until(lambda: deployment.run_sql(count_query)[0]["files"] == 20_001, 60, interval=0.5)
        finally:
            process.kill()
    assert deployment.run_sql(count_query)[0]["events"] == 20_001
    deployment.run_sql("DELETE FROM ctx0_trigger_events")
    assert watch.start().drain_changes() == []


@pytest.mark.parametrize("writer", ["the shell", "two agents"])
def test_a_loop_is_stopped_and_explained_and_an_outside_edit_still_fires(deployment, watch, model, writer):
    if writer == "the shell":
        model.script = [create_tool_call("bash", command="date +%N >> in/a.txt")]
    else:
        (deployment.workspace / "out").mkdir()
        watch.load_trigger("debounce: 0, input: in", name="other", directory="out")
        model.script = lambda body: [
            create_tool_call("file_append", path=f"{body['messages'][1]['content']}/a.txt", content="x")
        ]
    watch.start("debounce: 50ms, input: out", "permission_mode: dangerously_auto")
    deployment.write_file("in/a.txt", "x")

    def list_held_events():
        process_events()
        return deployment.run_sql(
            "SELECT * FROM ctx0_trigger_events WHERE status = 'held' AND hold_reason = 'loop'"
        )

    [held] = wait_until(list_held_events, 60)
    assert len(deployment.run_sql("SELECT * FROM ctx0_sessions")) == limits.LOOP_DEPTH + 1
    assert "stopped in a loop" in deployment.run_sql("SELECT title FROM ctx0_notifications")[0]["title"]
    time.sleep(0.3)
    deployment.write_file("in/a.txt", "by a person")
    wait_until(lambda: deployment.list_statuses("mine")[-1] == "pending")
    assert events.replay_events(OPERATOR, str(held["id"])) == 1
