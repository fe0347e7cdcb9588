from concurrent.futures import wait

from bot0_dagster.db import polls
from bot0_dagster.sources.polling.engine import admission, scheduler
from tests.support import stalls
from tests.support.deployment import HANGING
from tests.support.in_process import poll_trigger, store_trigger
from tests.support.waiting import wait_until


def test_a_poll_that_timed_out_moves_its_trigger_to_that_pool(deployment):
    store_trigger(script=HANGING, script_name="a.sh", timeout_seconds=0.2)
    poll_trigger()
    deployment.make_due("watch")
    assert [admission.get_latency(candidate) for candidate in polls.list_candidates(0)] == ["timed out"]


def test_hanging_probes_do_not_delay_a_trigger_that_can_resume(deployment):
    def pause_all():
        deployment.run_sql("UPDATE ctx0_triggers SET status = 'error_paused', consecutive_failures = 5")

    with stalls.serve_hanging_pages() as server:
        stalls.store_page_triggers(server.url, 10, timeout_seconds=600, auto_resume=True)
        store_trigger("healthy", stalls.QUIET_SCRIPT, script_name="a.sh", auto_resume=True)
        pause_all()
        stalls.make_page_triggers_due(deployment)
        hanging_probes = scheduler.start_probes()
        wait_until(lambda: len(server.requests) == 10, 60)
        deployment.make_due("healthy")
        wait(scheduler.start_probes(), 60)
        assert deployment.get_trigger("healthy")["status"] == "active"
    wait(hanging_probes, 60)
