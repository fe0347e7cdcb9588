"""A model's script on a system that cannot isolate it."""

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import trigger_tool
from bot0_dagster.system import sandbox
from tests.support.deployment import NEVER


def test_script_requires_approval_without_isolation(deployment, monkeypatch):
    monkeypatch.setattr(sandbox, "get_mechanism", lambda: None)
    deployment.write_file("touch.py", "open('ran', 'w')")
    fields = {"name": "touch", "detection_script_path": "touch.py", "cron_expression": NEVER, "notify": True}
    request = trigger_tool.call_tool(OPERATOR, {"action": "deploy", **fields}).request
    assert "cannot confine" in request.reason
    assert not (deployment.workspace / "ran").exists()
