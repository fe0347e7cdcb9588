"""Claims events, and reads the results of their attempts."""

from bot0_dagster.db import claims, daemons
from tests.support.waiting import wait_until


def claim_events(limit=100, preferred_ids=()):
    return claims.claim_events(daemons.get_local_daemon().id, "a-run", preferred_ids, limit)


def list_reasons(deployment, name="watch"):
    """Return the reason of each event, or its status if it has none."""
    return [event["reason"] or event["status"] for event in deployment.list_events(name)]


def list_notification_titles(deployment):
    return [row["title"] for row in deployment.run_sql("SELECT title FROM ctx0_notifications ORDER BY id")]


def list_alert_titles(deployment):
    query = "SELECT title FROM ctx0_notifications WHERE kind = 'alert' ORDER BY id"
    return [row["title"] for row in deployment.run_sql(query)]


def wait_for_command_pid(deployment):
    """Wait until the command `HANGING` has started, and return its process id."""
    wait_until((deployment.source / "pid").exists)
    return (deployment.source / "pid").read_text()
