"""`move_workspace`: checkpoints, commands and inputs."""

import os
import shutil

import pytest

from bot0_dagster.db import triggers, watched_files
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import relocation
from bot0_dagster.sources.file_watch.tree import WatchedTree, has_changed
from tests.support.in_process import load_agent_file, store_trigger

WATCH_KEYS = """
trigger: {type: watch, paths: [./in], debounce: 50ms, input: "{path}"}
paths: {books: ./books}
"""


@pytest.fixture
def movable_deployment(deployment):
    relocation.move_workspace(deployment.workspace)
    yield deployment
    deployment.run_sql("DELETE FROM ctx0_triggers")
    relocation.move_workspace(deployment.workspace)


def list_changed_files(name):
    """Return the names of the files that differ from the checkpoint of the watch `name`."""
    trigger = triggers.get_trigger_by_name(OPERATOR, name)
    stored, current = watched_files.load_checkpoint(trigger.id), WatchedTree(trigger).scan()
    changed = (path for path in stored.keys() | current if has_changed(stored.get(path), current.get(path)))
    return sorted(path.rpartition("/")[2] for path in changed)


@pytest.mark.parametrize(
    ("copy_function", "keeps_original"), [(shutil.copy, True), (shutil.copy2, True), (shutil.copy2, False)]
)
def test_edit_of_the_same_size_is_distinguished_from_a_copy(
    movable_deployment, tmp_path, copy_function, keeps_original
):
    deployment, new = movable_deployment, tmp_path / "copy"
    for name in ("edited.txt", "same.txt"):
        os.utime(deployment.write_file(f"in/{name}", "one"), (1, 1))
    load_agent_file(deployment.write_agent("invoices", WATCH_KEYS))
    shutil.copytree(deployment.workspace, new, copy_function=copy_function)
    (new / "in/edited.txt").write_text("two")
    if not keeps_original:
        shutil.rmtree(deployment.workspace / "in")
    relocation.move_workspace(new)
    assert list_changed_files("invoices") == ["edited.txt"]


def test_edit_of_the_only_file_survives_a_rename(movable_deployment, tmp_path):
    os.utime(movable_deployment.write_file("in/only.txt", "one"), (1, 1))
    load_agent_file(movable_deployment.write_agent("invoices", WATCH_KEYS))
    ((movable_deployment.workspace / "in").rename(tmp_path / "in") / "only.txt").write_text("two")
    relocation.move_workspace(tmp_path)
    assert list_changed_files("invoices") == ["only.txt"]


def test_absolute_path_in_a_command_or_an_input_follows_the_workspace(movable_deployment, tmp_path):
    old = movable_deployment.workspace
    store_trigger(response_command=f"sh {old}/handle.sh", inputs={"directory": str(old)})
    relocation.move_workspace(tmp_path)
    trigger = triggers.get_trigger_by_name(OPERATOR, "watch")
    assert trigger.response.response_command == f"sh {tmp_path}/handle.sh"
    assert trigger.source.inputs == {"TRIGGER_DIRECTORY": str(tmp_path)}


def test_watch_above_the_workspace_finds_its_checkpoint(movable_deployment):
    file = movable_deployment.write_file("in/a.txt", "one")
    parent = movable_deployment.workspace.parent
    keys = f"trigger: {{type: watch, paths: ['{parent}'], filters: {{include: a.txt}}}}"
    trigger = load_agent_file(movable_deployment.write_agent("above", keys))
    assert list(watched_files.load_checkpoint(trigger.id, [str(parent)])) == [str(file)]
