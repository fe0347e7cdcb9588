"""A poll that finds nothing costs no tokens."""

from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from bot0_dagster.sources.polling.engine import poller
from bot0_dagster.sources.polling.engine.detection_runner import DetectionResult
from tests.support.in_process import deploy_script, poll_trigger, process_events


def test_thousand_quiet_polls_call_no_model(deployment, model, monkeypatch):
    deployment.write_env(**model.settings)
    deploy_script(response_prompt="Go.")
    trigger = triggers.find_trigger(OPERATOR, "watch")
    # The script runs once. A thousand starts of Python would only slow the suite.
    quiet = poller.run_detection(
        trigger, trigger.user_id, trigger.state_text, sandbox_policy=SandboxPolicy.CONFIRMED
    )
    assert isinstance(quiet, DetectionResult)
    monkeypatch.setattr(poller, "run_detection", lambda *_, **__: quiet)
    assert {poll_trigger().outcome for _ in range(1000)} == {"quiet"}
    assert process_events() == []
    assert model.requests == []
    assert deployment.run_sql("SELECT 1 FROM ctx0_spend") == []
