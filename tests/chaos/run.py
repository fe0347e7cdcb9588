"""The long form: python -m tests.chaos.run [FAULTS [SEED]]"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from tests.chaos import invariants
from tests.chaos.faults import Faults
from tests.chaos.workload import Workload
from tests.support.hosts import HUB, create_network

COMMANDS = {"a": ["up"], "b": ["up", "--no-ui"], "c": ["daemon"]}


def run_chaos(
    root, number, seed, *, expire_leases_early=False, names="abc", only=None, env=None, drain_timeout=900
):
    """Inject `number` faults, each kind once a round in a seeded order. Return as `check_invariants` does."""
    rng, done, ahead = random.Random(seed), Counter(), 0
    with create_network(root, names) as (postgres, hosts):
        faults, deployment = Faults(postgres, hosts, rng, expire_leases_early), hosts[0]

        def wait_for_condition(condition, seconds, every=0.2):
            deadline = time.monotonic() + seconds
            while not (result := condition()) and time.monotonic() < deadline:
                faults.revert_expired()
                time.sleep(every)
            return result

        def inject_fault(kind):
            with suppress(psutil.NoSuchProcess):
                return faults.kinds[kind]()

        workload = Workload(hosts, HUB)
        for host in hosts:
            host.env |= env or {}
            host.ensure_running(*COMMANDS[host.name])
        assert wait_for_condition(lambda: all(host.is_healthy() for host in hosts), 180, every=1)
        with workload:
            kinds = []
            while done.total() < number:
                wait_for_condition(lambda: False, rng.uniform(2, 8))
                kinds = kinds or rng.sample(only or list(faults.kinds), len(only or faults.kinds))
                # A fault that finds no target is tried again in the next iteration.
                if kind := next(
                    (kind for kind in kinds if wait_for_condition(partial(inject_fault, kind), 2)), None
                ):
                    kinds.remove(kind)
                    done[kind] += 1
                    print(time.strftime("%X"), done.total(), kind, len(workload.model.requests), flush=True)
                ahead += invariants.count_checkpoints_ahead(deployment)
            wait_for_condition(lambda: not faults.active_count, 200)
            workload.stop_producing()

            def is_drained():
                violations, _ = invariants.check_invariants(deployment, workload, faults.frozen)
                return not (violations["lost"] or violations["not completed"])

            wait_for_condition(is_drained, drain_timeout, every=2)
            violations, statistics = invariants.check_invariants(deployment, workload, faults.frozen)
            moves = deployment.run_sql(
                "SELECT id FROM ctx0_notifications WHERE title LIKE 'The daemon % is offline'"
            )
    return violations | {"checkpoints ahead": violations["checkpoints ahead"] + ahead}, statistics | {
        "failovers": len(moves),
        **done,
    }


def main(number=300, seed=1):
    root = Path(tempfile.mkdtemp(prefix="bot0-chaos-"))
    print(f"The logs are in {root}")
    violations, statistics = run_chaos(root, int(number), int(seed))
    for label, figure in (statistics | violations).items():
        print(f"{label:<28}{figure:,}")
    sys.exit(any(violations.values()) or not statistics["failovers"])


if __name__ == "__main__":
    main(*sys.argv[1:])
