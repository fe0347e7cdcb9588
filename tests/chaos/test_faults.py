"""The short form of the chaos suite."""

import shutil

import pytest

from tests.chaos.run import run_chaos
from tests.support import hosts
from tests.support.deployment import CHECKOUT

pytestmark = pytest.mark.skipif(
    not hosts.supports_namespaces(), reason="network namespaces need root on Linux"
)


def test_one_fault_of_each_kind_loses_and_repeats_no_event(tmp_path):
    violations, statistics = run_chaos(tmp_path, 11, seed=0, expire_leases_early=True)
    assert not any(violations.values()), violations
    assert statistics["events"] > 200


def test_the_invariants_detect_a_commit_that_is_not_atomic(tmp_path):
    broken = shutil.copytree(CHECKOUT / "bot0_dagster", tmp_path / "broken" / "bot0_dagster")
    poller = broken / "sources" / "polling" / "engine" / "poller.py"
    source = poller.read_text()
    for whole, split in {
        "with database.transaction():\n            committed": "if True:\n            committed",
        "    event_ids = events.insert_events(": (
            "    triggers.update_trigger(trigger.id, state=result.state)\n"
            "    __import__('time').sleep(10)\n"
            "    event_ids = events.insert_events("
        ),
    }.items():
        assert whole in source
        source = source.replace(whole, split)
    poller.write_text(source)
    env = {"PYTHONPATH": str(broken.parent)}
    violations, _ = run_chaos(
        tmp_path, 3, seed=0, names="b", only=["kill code server"], env=env, drain_timeout=15
    )
    assert violations["lost"]
    assert violations["checkpoints ahead"]
