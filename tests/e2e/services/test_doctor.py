"""`bot0 doctor` beside a running `bot0 up`."""

import psycopg
import requests

from tests.support import stalls
from tests.support.deployment import find_managed_processes
from tests.support.waiting import wait_until


def test_doctor_reports_the_intake_of_the_running_gateway(new_deployment):
    deployment = new_deployment
    deployment.write_env()
    hook = deployment.run_json("webhook", "watch", "--scheme", "token", "--notify")
    with deployment.run_up("--no-ui") as process:
        with stalls.stall_requests(deployment.port, f"/hooks/{hook['id']}", 4):
            url = f"http://127.0.0.1:{deployment.port}/healthz"
            wait_until(lambda: "The body of 4 requests has stalled" in requests.get(url).text, interval=0.5)

        with psycopg.connect(deployment.database_url) as connection:
            connection.execute("SELECT FROM ctx0_triggers FOR UPDATE")
            requests.post(hook["url"], headers={"Authorization": f"Bearer {hook['secret']}"})
        assert "1 request to hooks got a 503" in deployment.run_command("doctor")

        [gateway] = find_managed_processes(process, "gateway")
        gateway.suspend()
        assert "does not respond" in deployment.start_command("doctor").communicate()[0]
