"""The routes for users, tokens, daemons and the checks of an installation."""

from datetime import datetime

from bot0_dagster.models.cron import list_upcoming_slots
from bot0_dagster.models.daemon import Daemon
from bot0_dagster.models.user import ApiToken, CreatedApiToken, UserIdentity, UserSummary
from bot0_dagster.services import daemons, doctor, file_triggers, users
from bot0_dagster.web import request_bodies
from bot0_dagster.web.api.routing import Limit, create_router
from bot0_dagster.web.authentication import CurrentPrincipal

router = create_router()


@router.get("/users")
def list_users(principal: CurrentPrincipal) -> list[UserSummary]:
    """Only for the operator."""
    return users.list_users(principal)


@router.put("/users/{name}")
def save_user(principal: CurrentPrincipal, name: str, body: request_bodies.User) -> UserIdentity:
    """Only for the operator."""
    return users.save_user(principal, name, body.notify)


@router.get("/tokens")
def list_tokens(principal: CurrentPrincipal) -> list[ApiToken]:
    return users.list_tokens(principal)


@router.post("/tokens")
def create_token(principal: CurrentPrincipal, body: request_bodies.NewToken) -> CreatedApiToken:
    return users.create_token(principal, body.label, body.user)


@router.delete("/tokens/{token_id}")
def revoke_token(principal: CurrentPrincipal, token_id: str) -> ApiToken:
    return users.revoke_token(principal, token_id)


@router.get("/network")
def list_daemons() -> list[Daemon]:
    return daemons.list_daemons()


@router.get("/next", name="next_times")
def list_next_times(
    cron: str, timezone: str | None = None, after: datetime | None = None, n: Limit = 5
) -> list[datetime]:
    """Return the next `n` times of the cron expression."""
    return list_upcoming_slots(cron, timezone, after, n)


@router.get("/agent-files")
def validate_agent_files(principal: CurrentPrincipal) -> list[file_triggers.ValidationResult]:
    """Only for the operator."""
    users.require_operator(principal)
    return file_triggers.validate_files()


@router.post("/doctor", name="examine")
def run_checks(principal: CurrentPrincipal, model: bool = False, notify: bool = False) -> list[doctor.Check]:
    """Only for the operator."""
    return list(doctor.run_checks(principal, call_model=model, send_notification=notify))
