"""Digests combine many events into one attempt."""

import pytest

from bot0_dagster.execution import digest_builder
from tests.support.event_queue import list_reasons
from tests.support.in_process import (
    deploy_script,
    enqueue_events,
    poll_trigger,
    process_events,
    store_trigger,
)
from tests.support.waiting import wait_until


@pytest.mark.parametrize("digest", ["10m", "0 9 * * *"])
def test_digest_combines_its_events_and_is_skipped_when_empty(deployment, model, digest):
    deployment.write_env(**model.settings)
    deploy_script(response_prompt="Sum up.", digest=digest)
    for item in "ab":
        deployment.add_items(item)
        poll_trigger()
    digest_builder.enqueue_due_digests()
    assert process_events() == []
    assert list_reasons(deployment) == ["digest"] * 2
    deployment.run_sql("UPDATE ctx0_trigger_events SET created_at = created_at - interval '25 h'")
    for _ in range(2):
        digest_builder.enqueue_due_digests()
        process_events()
    [prompt] = model.prompts
    assert prompt.index('{"item": "a"}') < prompt.index('{"item": "b"}')
    assert deployment.list_statuses("watch") == ["completed"] * 3


def test_oversized_digest_is_split_without_truncation(deployment, model):
    deployment.write_env(**model.settings)
    enqueue_events(
        store_trigger(response_prompt="Sum up.", digest="1s"), *(f"<{n}>{'é' * 900}" for n in range(300))
    )
    wait_until(lambda: digest_builder.enqueue_due_digests() or process_events())
    assert len(model.prompts) == 3
    assert "truncated" not in str(model.prompts)
    assert [str(model.prompts).count(f"<{n}>") for n in range(300)] == [1] * 300
