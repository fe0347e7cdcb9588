"""`GET /healthz`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from starlette.requests import Request

from bot0_dagster.common.exact_json import OMIT_IF_NONE
from bot0_dagster.common.text import format_count
from bot0_dagster.services import health
from bot0_dagster.services.health import Problem
from bot0_dagster.web.hook_endpoint import HookEndpoint
from bot0_dagster.web.http_messages import ExactJsonResponse
from bot0_dagster.web.spool import STALLED_SECONDS, Spool

# The gateway puts the result of `check_intake` in the request's scope, under this key.
INTAKE_PROBLEMS = "bot0.intake_problems"


@dataclass(frozen=True, kw_only=True)
class HealthProblem:
    """The part of a `Problem` that is shown without authentication."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class HealthReport:
    status: Literal["ok", "degraded", "unavailable"]
    # The message of the first problem.
    cause: str | None = field(default=None, metadata=OMIT_IF_NONE)
    problems: list[HealthProblem] | None = field(default=None, metadata=OMIT_IF_NONE)


def build_health_response(request: Request) -> ExactJsonResponse:
    """200 with `ok`, or with `degraded` and the problems. 503 if the daemon has stopped working."""
    if not (problems := [*health.list_problems(), *request.scope[INTAKE_PROBLEMS]]):
        return ExactJsonResponse(HealthReport(status="ok"))
    is_fatal = problems[0].is_fatal
    report = HealthReport(
        status="unavailable" if is_fatal else "degraded",
        cause=problems[0].message,
        problems=[HealthProblem(code=problem.code, message=problem.message) for problem in problems],
    )
    return ExactJsonResponse(report, 503 if is_fatal else 200)


def check_intake(spool: Spool, endpoint: HookEndpoint) -> Iterator[Problem]:
    """Call this on the event loop. Any sender can cause these problems, so none is fatal."""
    if failure_count := endpoint.count_failures(health.STALL_SECONDS):
        requests = format_count(failure_count, "request")
        message = f"{requests} to hooks got a 503 in the last {health.STALL_SECONDS} s"
        yield Problem("intake_saturated", f"{message}: the database was too slow, or the buffer was full.")
    if stalled_count := spool.count_stalled_bodies():
        requests = format_count(stalled_count, "request")
        yield Problem("bodies_stalled", f"The body of {requests} has stalled for over {STALLED_SECONDS} s.")
