"""A home and a backup that release 0.1.0 made open whole and carry on, in place and in a moved workspace."""

import json
import os
import shutil
import tarfile
from contextlib import ExitStack

import pytest
import requests

from tests.released import scenario
from tests.released.scenario import FIXTURE_DIRECTORY, ROOT
from tests.support.deployment import Deployment
from tests.support.servers import Model, Server
from tests.support.waiting import wait_until

MANIFEST = json.loads((FIXTURE_DIRECTORY / "manifest.json").read_text())
NEEDS_CHROMIUM = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
POLLED_TRIGGERS = [
    pytest.param(name, marks=[NEEDS_CHROMIUM] if name == "browser" else [])
    for name in (*scenario.DETECTOR_OPTIONS, "script")
]


def extract_archive(name, directory):
    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="tar")


def install_data(deployment, source):
    extract_archive("workspace", ROOT)
    if not deployment.workspace.is_relative_to(ROOT):
        # As in a clone on another machine: new inodes, new times, and no original.
        shutil.copytree(
            ROOT / "workspace", deployment.workspace, copy_function=shutil.copy, dirs_exist_ok=True
        )
        shutil.rmtree(ROOT / "workspace")
    if source == "backup":
        deployment.run_command("restore", FIXTURE_DIRECTORY / "backup.zip")
        return
    extract_archive("home", deployment.home.parent)
    if os.geteuid() == 0:
        for path in (deployment.home / "postgres", *(deployment.home / "postgres").rglob("*")):
            shutil.chown(path, "nobody")


def shift_times_to_now(deployment):
    """Make the data as recent as when it was generated, so that nothing has expired or been pruned."""
    for column in deployment.run_sql(
        """SELECT table_name AS table, column_name AS name FROM information_schema.columns
           WHERE table_schema = 'public' AND data_type IN ('date', 'timestamp with time zone')"""
    ):
        update = "UPDATE {table} SET {name} = {name} + (now() - %s::timestamptz)".format_map(column)
        deployment.run_sql(update, MANIFEST["generated_at"])


@pytest.fixture(
    scope="module",
    params=[(source, location) for source in ("home", "backup") for location in ("in place", "moved")],
    ids=" ".join,
)
def upgraded(request, tmp_path_factory):
    """`bot0 up` on the released data, with a file added while it was stopped."""
    source, location = request.param
    with ExitStack() as stack:
        stack.enter_context(scenario.reserve_root())
        deployment = Deployment(ROOT if location == "in place" else tmp_path_factory.mktemp("moved"))
        deployment.server, deployment.model = stack.enter_context(Server()), stack.enter_context(Model())
        deployment.model.script = scenario.choose_tool_calls
        install_data(deployment, source)
        deployment.write_env(SOURCE=deployment.server.url, **deployment.model.settings)
        scenario.publish_sources(deployment.server, deployment.workspace, 2)
        scenario.add_watched_file(deployment.workspace, "scans/added.txt")
        with deployment.run_gateway():
            deployment.row_counts = {
                table: deployment.run_sql(f"SELECT count(*) FROM {table}")[0]["count"]
                for table in MANIFEST["row_counts"]
            }
            shift_times_to_now(deployment)
        stack.enter_context(deployment.run_up("--no-ui"))
        yield deployment


def call_api(deployment, method, path, user="operator"):
    headers = {"Authorization": f"Bearer {MANIFEST[f'{user}_token']}"}
    response = requests.request(
        method, f"http://127.0.0.1:{deployment.port}/api{path}", headers=headers, timeout=120
    )
    assert response.ok, response.text
    return response.json()


def wait_for_outputs(deployment, name, event_count):
    """Return the events that the command of the trigger `name` has appended to its file in the workspace."""
    wait_until(lambda: deployment.list_statuses(name) == ["completed"] * event_count, 60)
    return [
        json.loads(line) for line in (deployment.workspace / "out" / f"{name}.jsonl").read_text().splitlines()
    ]


def approve_request(deployment, trigger_name):
    [request] = [row for row in call_api(deployment, "GET", "/approvals") if row["trigger"] == trigger_name]
    deployment.run_command("approve", request["id"])


def test_no_row_is_lost(upgraded):
    assert upgraded.row_counts == MANIFEST["row_counts"]


@pytest.mark.parametrize("name", POLLED_TRIGGERS)
def test_a_poll_continues_from_its_state_after_its_pending_event(upgraded, name):
    scenario.publish_sources(upgraded.server, upgraded.workspace, 2)
    assert call_api(upgraded, "POST", f"/triggers/{name}/poll")["outcome"] == "quiet"
    scenario.publish_sources(upgraded.server, upgraded.workspace, 3)
    assert call_api(upgraded, "POST", f"/triggers/{name}/poll")["event_count"] == 1
    assert len(wait_for_outputs(upgraded, name, 2)) == 2


def test_a_watch_answers_its_pending_event_and_fires_only_for_the_added_file(upgraded):
    paths = [event["payload"]["path"] for event in wait_for_outputs(upgraded, "scans", 2)]
    assert paths == [
        str(upgraded.workspace.resolve() / "scans" / name) for name in ("pending.txt", "added.txt")
    ]


def test_an_agent_resumes_from_its_checkpoint_once_approved(upgraded):
    assert upgraded.list_statuses("invoices") == ["waiting"]
    approve_request(upgraded, "invoices")
    wait_until(lambda: upgraded.list_statuses("invoices") == ["completed"], 60)
    assert not (upgraded.workspace / "invoices" / "first.txt").exists()
    assert (upgraded.workspace / "books" / "ledger.txt").read_text() == "booked\n"
    assert (
        upgraded.model.requests[-1]
        .body["messages"][1]["content"]
        .startswith(str(upgraded.workspace.resolve()))
    )


def test_an_agent_keeps_its_memory_and_its_spend(upgraded):
    [spend] = upgraded.run_sql("SELECT sum(amount) FROM ctx0_spend WHERE unit = 'tokens'")
    assert spend["sum"] >= 3 * 1100
    upgraded.run_command("run", "invoices", "Recall")
    assert "Acme" in upgraded.model.results[0]


def test_a_held_event_is_answered_on_resume(upgraded):
    assert upgraded.list_statuses("paused") == ["held"]
    call_api(upgraded, "POST", "/triggers/paused/resume")
    assert wait_for_outputs(upgraded, "paused", 1)[0]["payload"] == {"line": "line 2"}


def test_a_digest_includes_its_held_event(upgraded):
    assert upgraded.list_statuses("digest") == ["held"]
    upgraded.run_command("edit", "digest", "--digest", "1s")
    [digest] = wait_for_outputs(upgraded, "digest", 2)
    assert [event["payload"] for event in digest["payload"]["events"]] == [{"line": "line 2"}]


def test_a_failed_event_can_be_replayed(upgraded):
    assert upgraded.list_statuses("failed") == ["failed"]
    upgraded.write_file("source/fix", "fixed")
    upgraded.run_command("replay", "failed")
    wait_until(lambda: upgraded.list_statuses("failed") == ["completed"], 60)


def test_a_hook_keeps_its_secret_and_its_seen_ids(upgraded):
    for delivery_id in ("first", "second"):
        scenario.deliver_webhook(upgraded, MANIFEST["hook"], delivery_id)
    assert [event["payload"]["delivery"] for event in wait_for_outputs(upgraded, "hook", 2)] == [
        "first",
        "second",
    ]


def test_a_guests_token_shows_only_the_guests_trigger(upgraded):
    assert [trigger["name"] for trigger in call_api(upgraded, "GET", "/triggers", "guest")] == ["hook"]


def test_a_proposed_deploy_can_be_approved(upgraded):
    approve_request(upgraded, "proposed")
    scenario.publish_sources(upgraded.server, upgraded.workspace, 3)
    call_api(upgraded, "POST", "/triggers/proposed/poll")
    assert wait_for_outputs(upgraded, "proposed", 1)[0]["payload"] == {"line": "line 3"}


def test_a_proposed_edit_can_be_approved(upgraded):
    approve_request(upgraded, "page")
    expected = [str(upgraded.workspace.resolve() / "books")]
    assert call_api(upgraded, "GET", "/triggers/page")["read_only_paths"] == expected
