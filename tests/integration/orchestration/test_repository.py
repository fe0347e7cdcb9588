"""The repository's sensors and assets track the triggers."""

from bot0_dagster.definitions import bot0
from bot0_dagster.orchestration import assets, naming
from tests.support.in_process import store_trigger


def test_new_trigger_gets_a_sensor_without_a_reload(deployment):
    assert [sensor.name for sensor in bot0.sensor_defs] == ["inbox"]
    trigger = store_trigger()
    assert bot0.has_sensor_def(naming.get_sensor_name(trigger.name, trigger.id))


def test_asset_graph_is_rebuilt_for_a_new_trigger(deployment):
    previous_keys = bot0.asset_graph.get_all_asset_keys()
    trigger = store_trigger()
    bot0.get_job(naming.HEALTH_JOB)
    expected_keys = {assets.get_asset_key(trigger.id, trigger.name, kind) for kind in ("source", "response")}
    assert bot0.asset_graph.get_all_asset_keys() - previous_keys == expected_keys
