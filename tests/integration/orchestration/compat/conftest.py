import dagster as dg
import pytest

from bot0_dagster.orchestration import dagster_home


@pytest.fixture
def instance(deployment):
    """A Dagster instance with bot0's storage and launcher."""
    with dg.DagsterInstance.from_config(str(dagster_home.write_instance_config())) as opened:
        yield opened
