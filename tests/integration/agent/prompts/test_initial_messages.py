from unittest.mock import Mock

import pytest

from bot0_dagster.common import exact_json, limits
from bot0_dagster.db import events
from bot0_dagster.execution import digest_builder
from bot0_dagster.models.event import NewEvent
from bot0_dagster.sources.schedule import dispatcher
from tests.support.in_process import enqueue_events, load_agent_file, process_events, store_trigger
from tests.support.servers import create_tool_call


def test_history_contains_earlier_runs_unless_it_is_off(run_agent_file, model):
    run_agent_file(arguments=["first"])
    run_agent_file(arguments=["second"])
    assert [m["content"] for m in model.requests[-1].body["messages"] if m["role"] != "system"] == [
        "Carry out your task. (first)",
        model.text,
        "Carry out your task. (second)",
    ]
    run_agent_file("history: off")
    assert len(model.requests[-1].body["messages"]) == 2


def test_input_replaces_the_user_prompt_of_a_schedule(deployment, run_agent_file, model):
    load_agent_file(
        deployment.write_agent(
            "mine", "trigger: {type: schedule, every: 30m, input: 'Due {schedule} {date}'}"
        )
    )
    deployment.make_due("mine")
    dispatcher.fire_due_schedules()
    process_events()
    assert model.prompts == ["Due every 30m {date}"]


def test_a_digest_includes_the_images_of_its_events(deployment, agent, model):
    trigger = store_trigger(response_prompt="Go.", digest="1s")
    urls = [f"data:image/png;base64,{number:04}" for number in range(limits.DIGEST_IMAGES + 1)]
    events.insert_events(trigger.id, [NewEvent("changed", {}, images={"after": url}) for url in urls])
    deployment.run_sql("UPDATE ctx0_trigger_events SET created_at = now() - interval '1 min'")
    digest_builder.enqueue_due_digests()
    process_events()
    sent = [[part["image_url"]["url"] for part in prompt if "image_url" in part] for prompt in model.prompts]
    assert sent == [urls[:-1], urls[-1:]]
    assert '"images": ["2-after"]' in model.prompts[0][0]["text"]


@pytest.mark.parametrize(("history", "expected_roles"), [("off", []), ("low", ["user", "assistant"])])
def test_history_applies_to_a_trigger_without_a_file(deployment, model, history, expected_roles):
    deployment.write_env(**model.settings)
    enqueue_events(store_trigger(response_prompt="Go.", history=history), "first", "second")
    process_events()
    assert [message["role"] for message in model.requests[1].body["messages"][1:-1]] == expected_roles


def test_the_prompt_of_a_trigger_without_a_file_has_no_substitutions(deployment, model):
    deployment.write_env(**model.settings, CITY="Rome")
    enqueue_events(store_trigger(response_prompt="${CITY} !`echo a`", history="low"), 1)
    process_events()
    assert model.prompts[0].startswith("${CITY} !`echo a`")


def test_a_file_in_the_bot0_dialect_gets_the_request_of_a_deployed_trigger(deployment, model):
    deployment.write_env(**model.settings, CITY="Rome")
    enqueue_events(load_agent_file(deployment.write_agent("mine", "dialect: bot0", "In ${CITY}.")), 1)
    process_events()
    assert model.prompts[0].startswith("In ${CITY}.")
    assert "A bare file name" not in model.instructions


def test_the_payload_is_serialized_once_for_the_prompt_and_the_tools(deployment, model, monkeypatch):
    deployment.write_env(**model.settings)
    payload, model.script = {"text": "x" * limits.MB}, [create_tool_call("event_read", path="text")]
    enqueue_events(store_trigger(response_prompt="Go."), payload)
    monkeypatch.setattr(exact_json, "dumps", dumps := Mock(wraps=exact_json.dumps))
    process_events()
    assert [call.args[0] for call in dumps.call_args_list].count(payload) == 1
