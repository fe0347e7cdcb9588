"""The route `/metrics`, for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bot0_dagster.agent import budget
from bot0_dagster.db import metrics, users
from bot0_dagster.services import health
from bot0_dagster.web.authentication import CurrentPrincipal, TokenRoute

router = APIRouter(route_class=TokenRoute, include_in_schema=False)

# The class, name and description of the metric for each attribute of `TriggerMetrics`.
_TRIGGER_METRICS = {
    "queue_age_seconds": (GaugeMetricFamily, "queue_age_seconds", "The age of the oldest pending event."),
    "poll_lag_seconds": (GaugeMetricFamily, "poll_lag_seconds", "The time since the next poll was due."),
    "consecutive_failures": (GaugeMetricFamily, "poll_failures", "Consecutive failed polls."),
    "is_active": (GaugeMetricFamily, "active", "Whether the trigger is active."),
    "poll_count": (CounterMetricFamily, "polls", "Polls."),
    "fire_count": (CounterMetricFamily, "fires", "Fires."),
}


@dataclass(eq=False)
class _UserCollector(Collector):
    user_id: UUID

    def collect(self) -> Iterator[Metric]:
        is_up = not any(problem.is_fatal for problem in health.list_problems())
        yield GaugeMetricFamily("bot0_up", "Whether events are being processed.", int(is_up))
        event_counts = metrics.count_unprocessed_events(self.user_id)
        yield _build_gauge("bot0_events", "Unprocessed events.", "status", event_counts)
        spend = metrics.list_daily_spend(self.user_id, budget.get_budget_day())
        yield _build_gauge("bot0_spend_today", "Today's spend.", "unit", spend)
        triggers = metrics.list_trigger_metrics(self.user_id)
        for attribute, (family_class, name, description) in _TRIGGER_METRICS.items():
            family = family_class(f"bot0_{name}", description, labels=["trigger"])
            for trigger in triggers:
                family.add_metric([trigger.name], float(getattr(trigger, attribute)))
            yield family


def _build_gauge(name: str, description: str, label: str, samples: list[metrics.LabelledValue]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=["trigger", label])
    for sample in samples:
        family.add_metric([sample.trigger_name, sample.label], sample.value)
    return family


@router.get("/metrics")
def get_metrics(principal: CurrentPrincipal) -> Response:
    collector = _UserCollector(users.get_current_user_id(principal))
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)
