"""An installed source appears in MCP, the API, the console and `bot0 export`, with no code for it there."""

import asyncio

import pytest
import requests

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import users
from tests.support.deployment import CHECKOUT, NEVER
from tests.support.trigger_tool import build_elicitation_callback, build_http_transport, connect_client

DETECTOR = {"kind": "logfile", "log_file": "app.log", "max_lines": 7}


@pytest.fixture
def plugin_gateway(deployment, tmp_path, monkeypatch):
    metadata_directory = tmp_path / "bot0_log_source-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: bot0-log-source\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[bot0.sources]\nlogfile = bot0_log_source:LogFileSource\n"
    )
    source_directory = CHECKOUT / "tests" / "plugins" / "bot0-log-source" / "src"
    monkeypatch.setitem(deployment.env, "PYTHONPATH", f"{tmp_path}:{source_directory}")
    deployment.write_file("app.log", "old\n")
    with deployment.run_gateway() as url:
        yield url


def test_a_plugin_is_offered_by_each_interface_and_is_exported(deployment, plugin_gateway):
    with requests.Session() as session:
        session.get(users.build_login_url(OPERATOR))
        assert 'name="trigger.max_lines"' in session.get(f"{plugin_gateway}/new?kind=logfile").text
    headers = {"Authorization": f"Bearer {deployment.operator_token}"}
    assert (
        "The most lines to read in one poll."
        in requests.get(f"{plugin_gateway}/api/openapi.json", headers=headers).text
    )
    callback = build_elicitation_callback("accept", "accept")

    async def deploy_plugin():
        async with connect_client(
            build_http_transport(plugin_gateway), elicitation_callback=callback
        ) as call:
            return await call("deploy", name="errors", detector=DETECTOR, cron_expression=NEVER, notify=True)

    assert asyncio.run(deploy_plugin())["applied"]
    assert callback.questions[0].startswith("Allow this dry_run of errors?")
    deployment.run_command("export")
    assert (
        "  log_file: ./app.log\n  max_lines: 7\n"
        in (deployment.workspace / "agents" / "errors.md").read_text()
    )
