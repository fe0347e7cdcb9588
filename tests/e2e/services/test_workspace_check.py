"""`bot0 up` in another directory than the previous time, on the same home."""

import shutil

import pytest
import requests

from bot0_dagster.services import relocation
from tests.support.waiting import wait_until


@pytest.fixture
def workspace(deployment):
    relocation.move_workspace(deployment.workspace)
    return deployment.workspace


def test_another_directory_is_refused_until_it_is_a_copy(new_deployment, tmp_path):
    deployment, first = new_deployment, new_deployment.workspace
    deployment.write_agent("greeter")
    deployment.write_env(HOOK_SECRET="first-secret")
    hook = deployment.run_json(
        "webhook", "orders", "--scheme", "token", "--secret-env", "HOOK_SECRET", "--command", "pwd", "--yes"
    )
    with deployment.run_up("--no-ui"):
        wait_until(lambda: len(deployment.run_json("list")) == 2)

    deployment.workspace = tmp_path / "second"
    deployment.workspace.mkdir()
    error = deployment.get_error("up", "--no-ui")
    assert f"belong to the workspace {first}" in error
    assert "lacks agents/greeter.md, HOOK_SECRET in .env." in error
    assert "BOT0_HOME" in error
    assert deployment.run_json("network")[0]["workspace"] == str(first)

    shutil.copytree(first, deployment.workspace, dirs_exist_ok=True)
    with deployment.run_up("--no-ui"):
        url = f"http://127.0.0.1:{deployment.port}/hooks/{hook['id']}"
        requests.post(url, json={}, headers={"Authorization": "Bearer first-secret"}).raise_for_status()
        wait_until(lambda: deployment.list_statuses("orders") == ["completed"], 60)
        assert deployment.run_sql("SELECT output FROM ctx0_sessions")[0]["output"].strip() == str(
            deployment.workspace
        )
