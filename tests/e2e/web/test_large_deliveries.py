import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import stalls
from tests.support.hooks import deploy_hook, post_delivery


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_twenty_large_deliveries_are_all_stored_in_bounded_memory(deployment, gateway):
    hook = deploy_hook()
    body = json.dumps([{"index": index, "text": "x" * 480} for index in range(49_000)]).encode()
    with ThreadPoolExecutor(20) as threads:
        responses = list(threads.map(lambda _: post_delivery(hook.url, hook.secret, body), range(20)))
    assert [response.status_code for response in responses] == [200] * 20
    assert deployment.run_sql("SELECT count(*) FROM ctx0_trigger_events") == [{"count": 20}]
    assert stalls.get_gateway_peak_megabytes() < 500
