"""Two homes on one machine and one database."""

import tempfile
from pathlib import Path

import pytest

from tests.support.dagster_ui import list_sensor_names
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until


@pytest.fixture
def directory():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


def test_two_homes_on_one_machine_need_no_address(directory):
    first, second = Deployment(directory / "Application Support"), Deployment(directory / "second")
    with first.run_up():
        second.env["BOT0_DATABASE_URL"] = first.database_url
        assert "inbox" in list_sensor_names(first)
        with second.run_up(command="daemon"):
            second.deploy_script("watch", "--command", "pwd")
            second.add_items("a", file="watch")
            second.make_due("watch")
            wait_until(lambda: second.list_statuses("watch") == ["completed"], 90)
