"""Which triggers move between daemons, and what a move supersedes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bot0_dagster.agent import budget
from bot0_dagster.db import daemons
from bot0_dagster.db import triggers as trigger_rows
from bot0_dagster.errors import Bot0Error
from bot0_dagster.execution import attempt_runner
from bot0_dagster.models.event import AttemptOutcome, AttemptResult, StatusTransition
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.runtime.maintenance import retention
from bot0_dagster.services import daemons as daemon_service
from bot0_dagster.services import deploy, failover, failover_blockers, triggers
from bot0_dagster.sources.polling.engine import poller
from tests.support.deployment import GATED, NEVER
from tests.support.in_process import (
    build_fields,
    enqueue_events,
    load_agent_file,
    poll_trigger,
    process_events,
    store_trigger,
)
from tests.support.waiting import wait_until

STEADY = "last_heartbeat_at = now(), last_tick_at = now(), since = now() - interval '1 min'"
LAPSED = "last_heartbeat_at = now() - interval '31 s'"
PAGE = {
    "detection_script": "",
    "script_name": "",
    "detector": {"kind": "page", "url": "https://example.com/"},
}
COMPUTED_PATH = """\
import json, os
print(json.dumps({"fired": False, "newState": {"files": len(os.listdir(os.curdir))}}))
"""


class DaemonRow:
    def __init__(self, deployment, daemon_id):
        self.deployment, self.id = deployment, daemon_id

    def update_row(self, columns, *values):
        self.deployment.run_sql(f"UPDATE ctx0_daemons SET {columns} WHERE id = %s", *values, self.id)

    def hosts_trigger(self, name="watch"):
        return self.deployment.get_trigger(name)["target_daemon_id"] == self.id


@pytest.fixture
def local(deployment):
    daemon = DaemonRow(deployment, daemons.get_local_daemon().id)
    daemon.update_row(f"{STEADY}, workspace = %s", str(deployment.workspace))
    yield daemon
    deployment.run_sql("DELETE FROM ctx0_sessions; DELETE FROM ctx0_triggers; DELETE FROM ctx0_schedules")
    deployment.run_sql("DELETE FROM ctx0_daemons WHERE id <> %s", daemon.id)
    daemons._list_remote_limits.cache_clear()
    daemon.update_row("role = 'agent', alias = NULL, last_heartbeat_at = NULL, last_tick_at = NULL")


def register_daemon(deployment, name, state):
    [row] = deployment.run_sql(
        """INSERT INTO ctx0_daemons (user_id, device_id, name, workspace)
           VALUES (%s, %s, %s, '/there') RETURNING id""",
        *(daemons.get_local_daemon().user_id, name, name),
    )
    daemon = DaemonRow(deployment, row["id"])
    daemon.update_row(state)
    return daemon


@pytest.fixture
def offline(deployment, local):
    return register_daemon(deployment, "remote", LAPSED)


def store_trigger_on(daemon, **options):
    return store_trigger(**{"target_daemon_id": daemon.id, "cwd": "/there", "failover": True} | options)


def test_a_trigger_moves_with_its_state_and_its_queue(deployment, local, offline):
    trigger = store_trigger_on(offline, response_command="cat; MINE=$PPID; echo $MINE")
    deployment.add_items("old", "new")
    deployment.run_sql("""UPDATE ctx0_triggers SET state = '{"seen": 1}', poll_lease = gen_random_uuid(),
                poll_lease_expires_at = now() + interval '1 h'""")
    enqueue_events(trigger, "queued")
    assert not process_events()
    failover.take_over_triggers()
    assert poll_trigger().event_count == 1
    assert [outcome.claim.payload for outcome in process_events()] == ["queued", {"item": "new"}]
    [alert] = deployment.run_sql("SELECT title FROM ctx0_notifications")
    assert alert["title"] == "The daemon remote is offline"
    assert deployment.get_trigger("watch")["home_daemon_id"] == offline.id


@pytest.mark.parametrize(
    "options",
    [
        {"failover": False},
        {"cwd": "/there/repository"},
        {"paths": ["/there/notes"]},
        {"response_command": "a-program-that-is-not-here --flag"},
        {"response_command": "echo $A_TOKEN_THAT_IS_NOT_HERE"},
        {"mcp_servers": {"shop": "https://example.com/mcp A_TOKEN_THAT_IS_NOT_HERE"}},
        {"toolkit": "github"},
        {"mcp_servers": {"files": "npx a-server"}},
        {"secret_inputs": {"key": "A_KEY_THAT_IS_NOT_HERE"}},
        {"response_prompt": "There is no model here."},
    ],
)
def test_a_trigger_with_a_blocker_or_a_missing_requirement_stays(offline, options):
    store_trigger_on(offline, **options)
    failover.take_over_triggers()
    assert offline.hosts_trigger()


@pytest.mark.parametrize(
    ("kind", "url", "is_blocked"),
    [
        ("page", "https://example.com/", False),
        ("page", "http://localhost:3000/", True),
        ("api", "http://[::1]:3000/", True),
        ("api", "composio:GITHUB_LIST_ISSUES", False),
        ("visual", "screen", True),
    ],
)
def test_a_detector_with_a_local_address_is_blocked(deployment, kind, url, is_blocked):
    trigger = store_trigger(**PAGE | {"detector": {"kind": kind, "url": url}, "notify": True})
    assert bool(failover_blockers.get_failover_blocker(trigger, trigger.cwd)) == is_blocked


@pytest.mark.parametrize(
    ("file_fields", "expected_blocker"),
    [
        ({}, "its file"),
        ({"dialect": "bot0"}, None),
        ({"dialect": "bot0", "aliases": {"a": "/a"}}, "its file"),
    ],
)
def test_only_a_file_that_needs_its_workspace_is_a_blocker(deployment, file_fields, expected_blocker):
    file = {"path": str(deployment.workspace / "agents/watch.md")} | file_fields
    trigger = store_trigger(**PAGE, notify=True, agent_file=file)
    assert failover_blockers.get_failover_blocker(trigger, trigger.cwd) == expected_blocker


@pytest.mark.parametrize(
    ("options", "is_moved"),
    [
        ({"script": COMPUTED_PATH, "notify": True}, False),
        ({"script": COMPUTED_PATH, "notify": True, "failover": True}, True),
        (PAGE | {"response_command": "cat"}, False),
        (PAGE | {"response_command": "cat", "failover": True}, True),
        (PAGE | {"notify": True}, True),
        (PAGE | {"notify": True, "failover": False}, False),
    ],
)
def test_user_code_moves_only_with_the_failover_option(local, offline, options, is_moved):
    store_trigger_on(offline, **{"failover": None} | options)
    failover.take_over_triggers()
    assert local.hosts_trigger() == is_moved


def test_a_script_stays_until_it_is_deployed_with_failover(deployment, local, offline):
    deploy.apply_proposal(
        OPERATOR, deploy.propose_deploy(OPERATOR, build_fields(daemon="remote", script=COMPUTED_PATH))
    )
    failover.take_over_triggers()
    assert offline.hosts_trigger()
    assert "moves only with --failover" in deployment.run_command("why", "watch")
    deploy.apply_proposal(
        OPERATOR, deploy.propose_deploy(OPERATOR, build_fields(failover=True, script=COMPUTED_PATH))
    )
    assert offline.hosts_trigger(), "deploying again does not move it"
    failover.take_over_triggers()
    assert local.hosts_trigger()


def test_a_trigger_keeps_its_model_and_the_lowest_budget(deployment, local, offline, model):
    deployment.write_env(**model.settings)
    trigger = store_trigger_on(offline, response_prompt="Look.")
    offline.update_row("model = 'ollama:private', daily_usd = 1")
    failover.take_over_triggers()
    assert offline.hosts_trigger()
    offline.update_row("model = 'local:stub'")
    failover.take_over_triggers()
    assert local.hosts_trigger()
    wait_until(lambda: budget.get_daily_limits(trigger, "usd")[1] == 1)
    offline.update_row("daily_usd = 50")
    wait_until(lambda: budget.get_daily_limits(trigger, "usd")[1] == 50)


def test_a_daemon_with_heartbeats_but_no_ticks_is_offline(local, offline):
    store_trigger_on(offline)
    offline.update_row("last_heartbeat_at = now(), since = now() - interval '151 s'")
    failover.take_over_triggers()
    assert local.hosts_trigger()


def test_a_late_recovery_keeps_the_attempts_output(deployment):
    enqueue_events(store_trigger(), "an item")
    [outcome] = process_events()
    late = AttemptOutcome(outcome.claim, StatusTransition("pending", "lost"), AttemptResult())
    assert not attempt_runner.commit_outcome(late, is_recovery=True)
    assert "an item" in deployment.run_sql("SELECT output FROM ctx0_sessions")[0]["output"]


@pytest.mark.parametrize(
    "change",
    ["role = 'daily-driver'", "last_tick_at = NULL", "since = now() - interval '5 s'"],
    ids=["not always on", "not ticked", "just back from an outage"],
)
def test_only_a_steady_agent_daemon_takes_over(local, offline, change):
    store_trigger_on(offline)
    local.update_row(change)
    failover.take_over_triggers()
    assert offline.hosts_trigger()


@pytest.mark.parametrize("is_backup_offline", [True, False])
def test_a_restart_moves_nothing_and_a_backup_has_priority(deployment, local, offline, is_backup_offline):
    store_trigger_on(offline)
    offline.update_row("last_heartbeat_at = NULL, since = now()")
    failover.take_over_triggers()
    backup = register_daemon(deployment, "backup", STEADY)
    offline.update_row(f"{LAPSED}, backup_id = %s", backup.id)
    failover.take_over_triggers()
    assert offline.hosts_trigger()
    if is_backup_offline:
        backup.update_row(LAPSED)
    else:
        offline.update_row("last_heartbeat_at = now() - interval '46 s'")
    failover.take_over_triggers()
    assert local.hosts_trigger()


def test_a_trigger_fails_back_unless_a_user_moved_it(deployment, local):
    host = register_daemon(deployment, "host", STEADY)
    for name in ("watch", "given"):
        trigger_rows.update_trigger(store_trigger_on(host, name=name).id, home_daemon_id=local.id)
    register_daemon(deployment, "third", STEADY)
    deploy.apply_proposal(OPERATOR, deploy.propose_edit(OPERATOR, "given", {"daemon": "third"}, reseed=False))
    failover.take_over_triggers()
    trigger = triggers.find_trigger(OPERATOR, "watch")
    assert local.hosts_trigger()
    assert trigger.home_daemon_id is None
    assert trigger.cwd == str(deployment.workspace)
    assert not local.hosts_trigger("given")


def test_a_daemon_that_has_lost_a_trigger_commits_and_starts_no_poll(deployment, offline):
    trigger = store_trigger(script=GATED)
    deployment.add_items("a")
    with ThreadPoolExecutor() as threads:
        stale = threads.submit(poll_trigger)
        wait_until((deployment.source / "started").exists)
        trigger_rows.revise_trigger(trigger.id, target_daemon_id=offline.id)
        (deployment.source / "go").touch()
        assert stale.result().outcome == "overtaken"
    with pytest.raises(poller.NotPolledError, match="another daemon"):
        poller.poll_trigger(trigger.id, scheduled=True)
    assert deployment.list_events("watch") == []
    assert deployment.get_trigger("watch")["state"] == {}


def test_poll_failures_after_a_failover_do_not_pause(deployment, offline):
    store_trigger_on(offline, script="raise SystemExit('no such repository')")
    failover.take_over_triggers()
    assert {poll_trigger().outcome for _ in range(6)} == {"failed"}
    assert deployment.get_trigger("watch")["status"] == "active"


def test_a_deploy_for_another_daemon_runs_in_its_workspace(deployment, offline):
    result = deploy.apply_proposal(OPERATOR, deploy.propose_deploy(OPERATOR, build_fields(daemon="remote")))
    assert offline.hosts_trigger()
    assert result.cwd == "/there"
    assert result.state == {"seen": 0}


def test_a_daily_driver_gets_no_polled_trigger(deployment, local, offline):
    offline.update_row("role = 'daily-driver'")
    with pytest.raises(Bot0Error, match="remote is a daily-driver"):
        deploy.propose_deploy(OPERATOR, build_fields(daemon="remote"))
    store_trigger(cron_expression=NEVER)
    with pytest.raises(Bot0Error, match="watch is polled"):
        daemon_service.configure_local_daemon("daily-driver", None, None)


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_file_cannot_take_the_name_of_another_daemons_file(deployment, offline, is_deleted):
    path = deployment.write_agent("shared")
    trigger_rows.update_trigger(
        load_agent_file(path).id, source_daemon_id=offline.id, target_daemon_id=offline.id
    )
    with pytest.raises(Bot0Error, match="file on another daemon"):
        load_agent_file(path)
    if is_deleted:
        triggers.delete_trigger(triggers.find_trigger(OPERATOR, "shared"))
    else:
        deploy.apply_proposal(
            OPERATOR, deploy.propose_edit(OPERATOR, "shared", {"daemon": str(daemons.get_local_daemon().id)})
        )
    assert load_agent_file(path).target_daemon_id == daemons.get_local_daemon().id


def test_nothing_is_pruned_that_another_daemon_would_keep(deployment, offline):
    enqueue_events(store_trigger(), "old")
    process_events()
    deployment.run_sql("UPDATE ctx0_trigger_events SET finished_at = now() - interval '100 days'")
    offline.update_row("keep_events = '365 days'")
    wait_until(lambda: daemons.get_shared_limits().keep_events.days == 365)
    retention.prune_history()
    assert deployment.list_statuses("watch") == ["completed"]


def test_the_daemon_command_needs_a_database_url(deployment):
    assert "Set BOT0_DATABASE_URL" in deployment.get_error("daemon")


def test_paths_follow_the_workspace_of_their_own_daemon(deployment, local, offline):
    store_trigger_on(offline, paths=["/there/notes", str(deployment.source)])
    offline.update_row("workspace = '/renamed'")
    assert triggers.find_trigger(OPERATOR, "watch").permissions.paths == [
        "/renamed/notes",
        str(deployment.source),
    ]


def test_editing_the_daemon_moves_cwd_but_not_paths(deployment, local, offline):
    store_trigger(paths=[str(deployment.source)])
    deploy.apply_proposal(
        OPERATOR, deploy.propose_edit(OPERATOR, "watch", {"daemon": "remote"}, reseed=False)
    )
    trigger = triggers.find_trigger(OPERATOR, "watch")
    assert trigger.cwd == "/there"
    assert trigger.permissions.paths == [str(deployment.source)]
