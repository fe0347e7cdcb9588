import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise

import pytest

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
from bot0_dagster.sources.polling.engine import poller
from tests.support.deployment import COUNTER
from tests.support.in_process import deploy_script, poll_trigger

pytestmark = pytest.mark.usefixtures("deployment")

POLL_LOOP = """
from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import triggers
trigger = triggers.find_trigger(OPERATOR, "watch")
print(flush=True)
while True:
    triggers.poll_trigger(trigger)
"""


def list_items(deployment, name="watch"):
    return [event["payload"]["item"] for event in deployment.list_events(name)]


def test_concurrent_polls_of_a_trigger_are_serialized(deployment):
    slow_script = f"""{COUNTER}import time
start = time.time(); time.sleep(0.3)
open("source/spans-" + os.environ["TRIGGER_FILE"], "a").write(json.dumps([start, time.time()]) + "\\n")"""
    for name in ("one", "two"):
        deployment.deploy_script(name, "--command", "cat", script=slow_script)
    deployment.add_items("x", file="two")
    pollers = []
    for number in range(4):
        deployment.add_items(number, file="one")
        deployment.make_due("one")
        pollers += [deployment.start_command("poll", "one"), deployment.start_command("poll", "two")]
        with suppress(poller.PollInProgressError):
            poller.poll_trigger(triggers.find_trigger(OPERATOR, "one").id, scheduled=True)
        assert deployment.deploy_script("one", "--command", "cat", script=slow_script)["changed"] == []
    assert [process.communicate()[1] for process in pollers] == [""] * 8
    assert list_items(deployment, "one") == ["0", "1", "2", "3"]
    assert list_items(deployment, "two") == ["x"]
    spans = sorted(map(json.loads, (deployment.source / "spans-one").read_text().splitlines()))
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_killing_the_poller_at_random_stores_each_item_once(deployment):
    deploy_script()
    generator = random.Random(4)
    for batch in range(50):
        with subprocess.Popen(
            [sys.executable, "-c", POLL_LOOP],
            env=deployment.env,
            cwd=deployment.workspace,
            stdout=subprocess.PIPE,
        ) as process:
            process.stdout.readline()
            for number in range(batch * 20, batch * 20 + 20):
                deployment.add_items(number)
                time.sleep(generator.uniform(0, 0.012))
            process.kill()
        if generator.random() < 0.2:
            poll_trigger()
    poll_trigger()
    assert list_items(deployment) == [str(number) for number in range(1000)]
