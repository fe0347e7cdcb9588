"""The schedule storage distinguishes the writes of Dagster's daemon from those of a user."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from dagster._core.definitions.sensor_definition import SensorType
from dagster._daemon.sensor import mark_sensor_state_for_tick

from tests.support.in_process import store_trigger


@pytest.fixture
def state(instance):
    trigger = store_trigger()
    [state] = [each for each in instance.all_instigator_state() if trigger.id.hex[:8] in each.instigator_name]
    return state


def test_daemons_write_does_not_undo_a_pause(deployment, instance, state):
    deployment.run_sql("UPDATE ctx0_triggers SET status = 'paused'")
    sensor = SimpleNamespace(min_interval_seconds=5, sensor_type=SensorType.STANDARD)
    mark_sensor_state_for_tick(instance, sensor, state, datetime.now(UTC))
    assert deployment.get_trigger("watch")["status"] == "paused"


def test_stopping_the_sensor_pauses_the_trigger(deployment, instance, state):
    instance.stop_sensor(state.instigator_origin_id, state.selector_id, None)
    assert deployment.get_trigger("watch")["status"] == "paused"


def test_new_cursor_replaces_the_state(deployment, instance, state):
    instance.update_instigator_state(state.with_data(state.instigator_data._replace(cursor='{"seen": 7}')))
    assert deployment.get_trigger("watch")["state"] == {"seen": 7}
