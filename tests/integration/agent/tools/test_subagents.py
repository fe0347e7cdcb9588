import json

from bot0_dagster.models.principal import OPERATOR, Principal
from bot0_dagster.services import users
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_run_agent_creates_an_event_of_the_callee_up_to_the_maximum_depth(deployment, run_agent_file, model):
    deployment.write_agent("other", "description: Helps out\nagents: mine", "I am the other, for $0.")

    def script(body):
        is_other = "I am the other" in body["messages"][0]["content"]
        return [create_tool_call("run_agent", agent_name="mine" if is_other else "other", arguments="it")]

    assert run_agent_file("agents: [other]", script=script).status == "completed"
    assert "You can run the agent other. Helps out" in model.instructions
    assert json.loads(model.results[0])["output"] == model.text
    assert deployment.list_statuses("other") == deployment.list_statuses("mine") == ["completed"] * 2
    assert "only 3 deep" in str([request.body for request in model.requests])


def test_a_trigger_without_a_file_can_run_an_agent(deployment, model):
    deployment.write_env(**model.settings)
    store_trigger("other", response_command="echo done")
    model.script = [create_tool_call("run_agent", agent_name="other")]
    enqueue_events(store_trigger(response_prompt="Go.", agents=["other"]), 1)
    process_events()
    assert json.loads(model.results[0])["output"].strip() == "done"


def test_a_guest_cannot_run_the_operators_agent(deployment, model):
    deployment.write_env(**model.settings)
    store_trigger("other", response_command="echo done")
    model.script = [create_tool_call("run_agent", agent_name="other")]
    guest = Principal(users.save_user(OPERATOR, "guest").id)
    enqueue_events(store_trigger(principal=guest, response_prompt="Go.", agents=["other"]), 1)
    process_events()
    assert model.results == ["ERROR: other is not loaded."]
