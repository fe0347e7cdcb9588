"""The check that a daemon's directory contains what its triggers need."""

import pytest

from bot0_dagster.errors import Bot0Error
from bot0_dagster.runtime import demo
from bot0_dagster.services import relocation
from bot0_dagster.services.workspace_check import check_workspace
from tests.support.in_process import store_trigger


@pytest.fixture
def workspace(deployment):
    relocation.move_workspace(deployment.workspace)
    return deployment.workspace


@pytest.mark.parametrize(
    "fields",
    [
        {"response_command": "sh ./source/items"},
        {"inputs": {"file": "source/items"}},
        {"script": "open('source/items')"},
    ],
    ids=str,
)
def test_file_that_a_triggers_code_names_must_exist(workspace, tmp_path, fields):
    store_trigger(**{"script": "print()"} | fields)
    with pytest.raises(Bot0Error, match=r"lacks source/items\."):
        check_workspace(tmp_path)


def test_demo_does_not_bind_the_home_to_a_directory(deployment, workspace, tmp_path):
    for name in ("README.md", ".git/HEAD", ".venv/bin/python", "examples/describe_changes.py"):
        deployment.write_file(name, "")
    deployment.write_env(ANTHROPIC_API_KEY="key")
    demo.install_demo()
    assert check_workspace(tmp_path) is None


def test_file_that_a_command_only_writes_need_not_exist(deployment, workspace, tmp_path):
    deployment.write_file("log.jsonl", "{}\n")
    store_trigger(script="print()", response_command="cat >> log.jsonl")
    assert check_workspace(tmp_path) is None
