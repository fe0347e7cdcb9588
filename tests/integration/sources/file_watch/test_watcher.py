"""Watch triggers, on real files and OS notifications."""

import os
import shutil
import time

import pytest

from tests.support.in_process import process_events
from tests.support.servers import create_tool_call
from tests.support.waiting import wait_until
from tests.support.watches import open_watch


@pytest.fixture
def watch(deployment, model):
    deployment.write_env(**model.settings)
    with open_watch(deployment) as harness:
        yield harness


def list_types_and_sizes(deployment):
    return [(event["type"], event["payload"]["size"]) for event in deployment.list_events("mine")]


def test_each_change_has_its_event_type(deployment, watch):
    deployment.write_file("in/old.txt", "was here")
    watch.start()
    assert watch.drain_changes() == []
    file = deployment.write_file("in/deep/a.txt", "one")
    assert watch.drain_changes() == [("created", "a.txt")]
    file.write_text("three")
    assert watch.drain_changes() == [("modified", "a.txt")]
    file = file.rename(watch.directory / "b.txt")
    [event] = wait_until(lambda: deployment.list_events("mine"))
    assert event["type"] == "moved"
    assert event["payload"]["old_path"] == str(watch.directory / "deep/a.txt")
    watch.drain_changes()
    file.unlink()
    deployment.write_file("in/transient.txt", "x").unlink()
    assert watch.drain_changes() == [("deleted", "b.txt")]


def test_a_moved_or_removed_directory_fires_for_its_files(deployment, watch):
    deployment.write_file("in/one/a.txt", "a")
    watch.start().drain_changes()
    (watch.directory / "one").rename(watch.directory / "two")
    assert watch.drain_changes() == [("moved", "a.txt")]
    deployment.write_file("in/two/b.txt", "b")
    assert watch.drain_changes() == [("created", "b.txt")]
    (watch.directory / "two").rename(deployment.workspace / "away")
    assert sorted(watch.drain_changes()) == [("deleted", "a.txt"), ("deleted", "b.txt")]


def test_a_save_through_a_rename_or_backup_is_one_modification(deployment, watch):
    file = deployment.write_file("in/a.txt", "one")
    watch.start().drain_changes()
    deployment.write_file("in/.a.txt.tmp", "two, by a rename").replace(file)
    assert watch.drain_changes() == [("modified", "a.txt")]
    backup = file.rename(watch.directory / "a.txt~")
    file.write_text("three, with a backup")
    backup.unlink()
    assert watch.drain_changes() == [("modified", "a.txt")]
    file.chmod(0o600)
    assert watch.drain_changes() == []


def test_the_events_filters_and_recursive_options_select_what_fires(deployment, watch):
    old = deployment.write_file("in/old.csv", "x")
    watch.start(
        "events: created, recursive: false, filters: {include: '*.csv', exclude: 'draft*'}"
    ).drain_changes()
    for name in ("a.CSV", "a.txt", "draft.csv", "deep/b.csv"):
        deployment.write_file(f"in/{name}", "x")
    old.unlink()
    assert watch.drain_changes() == [("created", "a.CSV")]


def test_a_file_written_in_parts_fires_once_with_its_final_size(deployment, watch):
    watch.start("debounce: 1s")
    for _ in range(5):
        with (watch.directory / "big.bin").open("a") as file:
            file.write("x" * 100)
        time.sleep(0.4)
    [event] = wait_until(lambda: deployment.list_events("mine"))
    assert event["type"] == "created"
    assert event["payload"]["size"] == 500


def test_a_file_that_keeps_changing_fires_after_max_wait(deployment, watch):
    watch.start("debounce: 60s, max_wait: 300ms")

    def write_and_check():
        deployment.write_file("in/log", str(time.time()))
        return len(deployment.list_events("mine")) >= 2

    wait_until(write_and_check, 10, interval=0.01)
    assert watch.list_changes()[:2] == [("created", "log"), ("modified", "log")]


def test_a_missing_directory_is_not_a_deletion_and_is_watched_once_it_exists(deployment, watch):
    watch.directory.rmdir()
    watch.start()
    deployment.write_file("in/a.txt", "a")
    assert watch.drain_changes() == [("created", "a.txt")]
    moved = watch.directory.rename(deployment.workspace / "away")
    time.sleep(1.5)
    (moved / "b.txt").write_text("b")
    shutil.copytree(moved, deployment.workspace / "back").rename(watch.directory)
    assert watch.drain_changes() == [("created", "b.txt")]


def test_a_name_that_is_not_utf_8_still_fires(watch):
    watch.start()
    (watch.directory / os.fsdecode(b"caf\xe9")).write_text("x")
    assert watch.drain_changes() == [("created", "caf\ufffd")]


def test_the_agents_own_writes_do_not_fire_but_an_edit_just_after_does(deployment, watch, model):
    model.script = [
        create_tool_call("file_write", path="in/own.txt", content="x"),
        create_tool_call("file_write", path="in/shared.txt", content="x"),
        create_tool_call("file_move", source="in/a.txt", destination="in/done.txt"),
    ]
    watch.load_trigger(name="other")
    watch.start()
    deployment.write_file("in/a.txt", "a")
    wait_until(lambda: watch.list_changes() and watch.list_changes("other"))
    deployment.run_sql("UPDATE ctx0_triggers SET status = 'paused' WHERE name = 'other'")
    process_events()
    deployment.write_file("in/shared.txt", "y")
    wait_until(lambda: ("created", "own.txt") in watch.list_changes("other"))
    assert watch.drain_changes() == [("created", "a.txt"), ("modified", "shared.txt")]


def test_the_prompt_names_the_change_and_a_read_only_watch_is_not_written(deployment, watch, model):
    model.script = [
        create_tool_call("file_read", path="in/a.txt"),
        create_tool_call("file_write", path="in/a.txt", content="y"),
    ]
    watch.start("read_only: true, input: '{event}: see {file}'")
    file = deployment.write_file("in/a.txt", "x")
    wait_until(watch.list_changes)
    process_events()
    assert model.prompts[0] == f"created: see {file}"
    assert model.results == ["1\tx", "ERROR: in/a.txt is read-only."]


def test_directory_excludes_braces_and_a_finished_download(deployment, watch):
    filters = "{include: ['*.{csv,part}', 'docs/**/*.md'], exclude: [node_modules, .git/]}"
    watch.start(f"events: created, filters: {filters}").drain_changes()
    for name in ("node_modules/a.csv", ".git/b.csv", "docs/top.md", "c.part"):
        deployment.write_file(f"in/{name}", "x")
    assert sorted(watch.drain_changes()) == [("created", "c.part"), ("created", "top.md")]
    (watch.directory / "c.part").rename(watch.directory / "c.csv")
    assert watch.drain_changes() == [("created", "c.csv")]


def test_a_file_created_empty_and_filled_later_fires_once_with_its_content(deployment, watch):
    watch.start()
    deployment.write_file("in/scan.pdf", "")
    assert watch.drain_changes() == []
    deployment.write_file("in/scan.pdf", "content")
    wait_until(watch.list_changes, 10)
    assert list_types_and_sizes(deployment) == [("created", 7)]
    assert watch.drain_changes() == [("created", "scan.pdf")]


def test_a_file_truncated_and_filled_later_is_one_modification(deployment, watch):
    file = deployment.write_file("in/scan.pdf", "old")
    watch.start()
    file.write_text("")
    assert watch.drain_changes() == []
    file.write_text("content")
    assert watch.drain_changes() == [("modified", "scan.pdf")]


@pytest.mark.parametrize(
    ("subscribed", "expected_type"), [("created", "created"), ("[created, modified]", "modified")]
)
def test_a_file_that_stays_empty_fires_and_so_does_its_later_content(
    deployment, watch, subscribed, expected_type
):
    watch.start(f"events: {subscribed}, max_wait: 500ms")
    deployment.write_file("in/scan.pdf", "")
    wait_until(watch.list_changes, 10)
    deployment.write_file("in/scan.pdf", "content")
    wait_until(lambda: len(watch.list_changes()) == 2, 10)
    assert list_types_and_sizes(deployment) == [("created", 0), (expected_type, 7)]


def test_an_empty_file_that_is_renamed_fires_at_once(deployment, watch):
    file = deployment.write_file("in/a.flag", "")
    watch.start().drain_changes()
    file.rename(watch.directory / "b.flag")
    assert watch.drain_changes() == [("moved", "b.flag")]


@pytest.mark.parametrize("filters", ["{include: ['*.pdf', '*.csv']}", "{}"])
def test_system_companion_files_do_not_fire(deployment, watch, filters):
    watch.start(f"filters: {filters}")
    companions = ["._a.pdf", "~$a.pdf", ".#a.pdf", ".~lock.a.pdf#", ".DS_Store", "thumbs.db", "@eaDir/a.pdf"]
    for name in (*companions, "a.pdf"):
        deployment.write_file(f"in/{name}", "x")
    assert watch.drain_changes() == [("created", "a.pdf")]


def test_a_pattern_that_names_companion_files_matches_them(deployment, watch):
    watch.start("filters: {include: ['~$*.docx', '*.csv']}")
    for name in ("~$a.docx", "~$a.csv"):
        deployment.write_file(f"in/{name}", "x")
    assert watch.drain_changes() == [("created", "~$a.docx")]


def test_a_companion_file_in_an_older_checkpoint_is_not_a_deletion(deployment, watch):
    path = os.fsencode(watch.directory / "._a.pdf")
    deployment.run_sql(
        "INSERT INTO ctx0_watched_files VALUES (%s, %s, 1, 1, 1, 1)", watch.load_trigger().id, path
    )
    assert watch.start().drain_changes() == []
