"""`GET /metrics`."""

import requests
from prometheus_client.parser import text_string_to_metric_families

from bot0_dagster.models.principal import OPERATOR
from bot0_dagster.services import users
from tests.support.in_process import (
    enqueue_events,
    process_events,
    store_trigger,
)


def test_metrics_require_a_token_and_report_queue_lag_and_spend(deployment, gateway):
    trigger = store_trigger()
    enqueue_events(trigger, 1)
    process_events()
    enqueue_events(trigger, 2, 3)
    deployment.make_due("watch", -60)
    assert requests.get(f"{gateway}/metrics").status_code == 401
    text = requests.get(
        f"{gateway}/metrics", headers={"Authorization": f"Bearer {users.create_token(OPERATOR).token}"}
    ).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert values["bot0_events", "pending", "watch"] == 2
    assert values["bot0_spend_today", "commands", "watch"] == 1
    assert values["bot0_poll_lag_seconds", "watch"] >= 60 > values["bot0_queue_age_seconds", "watch"] > 0
    assert deployment.run_json("get", "watch")["events"] == {"completed": 1, "pending": 2}
    users.save_user(OPERATOR, "guest")
    guest = {"Authorization": f"Bearer {deployment.run_json('--user', 'guest', 'tokens', 'create')['token']}"}
    text = requests.get(f"{gateway}/metrics", headers=guest).text
    assert "bot0_up" in text
    assert "watch" not in text
