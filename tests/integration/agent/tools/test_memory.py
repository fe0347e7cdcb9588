from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import inline_runs
from tests.support.in_process import enqueue_events, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_memory_persists_and_is_private_to_the_trigger(deployment, agent, model):
    agent(
        create_tool_call("memory_save", section="seen", content="a"),
        create_tool_call("memory_append", section="seen", content="b"),
    )
    model.script = [create_tool_call("memory_retrieve", section="seen")]
    inline_runs.run_test(OPERATOR, "watch")
    assert model.results == ["a\nb"]
    assert 'the sections ["seen"]' in model.requests[-1].body["messages"][0]["content"]
    enqueue_events(store_trigger("other", response_prompt="Go."), 1)
    process_events()
    assert model.results == ["Nothing is saved under seen."]


def test_a_section_cannot_exceed_the_size_of_a_tool_result(agent):
    steps = [create_tool_call("memory_append", section="a", content=letter * 15_000) for letter in "xy"]
    _, rejection, stored_content = agent(*steps, create_tool_call("memory_retrieve", section="a"))
    assert rejection.startswith("ERROR: A section holds")
    assert stored_content == "x" * 15_000
