"""Dagster's storage, with a connection pool."""

import dagster as dg

from bot0_dagster.orchestration import dagster_home

CONFIG_OF_VERSION_0_1 = """
storage: {custom: {module: bot0_dagster.orchestration.storage, class: Storage}}
run_launcher: {module: bot0_dagster.orchestration.launcher, class: WarmLauncher}
"""


def query_each_storage(instance):
    instance.has_run("missing")
    instance.all_instigator_state()
    instance.all_logs("missing")


def test_instances_and_their_storages_share_one_pool(deployment, instance):
    def list_backend_pids():
        query = "SELECT pid FROM pg_stat_activity WHERE query ~ 'FROM (runs|instigators|jobs|event_logs)\\M'"
        return {row["pid"] for row in deployment.run_sql(query)}

    query_each_storage(instance)
    pids = list_backend_pids()
    assert 0 < len(pids) < 4
    with dg.DagsterInstance.from_config(str(dagster_home.write_instance_config())) as second_instance:
        for _ in range(20):
            query_each_storage(second_instance)
    assert list_backend_pids() <= pids


def test_users_copy_of_the_released_dagster_yaml_still_loads(deployment, tmp_path):
    (tmp_path / "dagster.yaml").write_text(CONFIG_OF_VERSION_0_1)
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        assert not instance.has_run("missing")
        assert instance.run_launcher.supports_check_run_worker_health
