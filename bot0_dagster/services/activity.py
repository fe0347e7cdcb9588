"""The feed of finished attempts and alerts that `bot0 up` prints."""

from bot0_dagster.db import attempts, outbox, triggers
from bot0_dagster.models.attempt import AttemptSummary
from bot0_dagster.models.notification import Notification

_MAX_ATTEMPTS_PER_FETCH = 20


class ActivityFeed:
    """Each fetch returns the records since the previous one. In a burst, older attempts are skipped."""

    def __init__(self) -> None:
        self._attempts_since = self._alerts_since = triggers.get_database_time()

    def fetch_new_attempts(self) -> list[AttemptSummary]:
        finished = attempts.list_finished_since(self._attempts_since, _MAX_ATTEMPTS_PER_FETCH)
        if finished and (finished_at := finished[-1].finished_at):
            self._attempts_since = finished_at
        return finished

    def fetch_new_alerts(self) -> list[Notification]:
        alerts = outbox.list_alerts_since(self._alerts_since)
        if alerts:
            self._alerts_since = alerts[-1].created_at
        return alerts
