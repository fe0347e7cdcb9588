"""The routes for Composio's catalogue, accounts and subscription."""

from bot0_dagster.services import composio
from bot0_dagster.sources.composio.reconciler import InstanceDrift
from bot0_dagster.sources.composio.resources import (
    AccountLink,
    ConnectedAccount,
    Subscription,
    ToolEntry,
    TriggerTypeEntry,
)
from bot0_dagster.web import request_bodies
from bot0_dagster.web.api.routing import Limit, create_router
from bot0_dagster.web.authentication import CurrentPrincipal

router = create_router()


@router.get("/native/types")
def list_native_types(toolkit: str | None = None) -> list[TriggerTypeEntry]:
    return composio.list_trigger_types(toolkit)


@router.get("/native/types/{slug}")
def get_native_type(slug: str) -> TriggerTypeEntry:
    return composio.get_trigger_type(slug)


@router.get("/native/tools")
def search_native_tools(
    query: str | None = None, toolkit: str | None = None, limit: Limit = 20
) -> list[ToolEntry]:
    return composio.search_tools(query, toolkit, limit)


@router.get("/native/accounts")
def list_accounts(principal: CurrentPrincipal) -> list[ConnectedAccount]:
    return composio.list_accounts(principal)


@router.post("/native/accounts")
def connect_account(principal: CurrentPrincipal, body: request_bodies.Connection) -> AccountLink:
    return composio.create_account_link(principal, body.auth_config_id)


@router.post("/native/subscribe", name="subscribe")
def create_subscription(principal: CurrentPrincipal, replace: bool = False) -> Subscription:
    """Only for the operator."""
    return composio.create_subscription(principal, replace)


@router.post("/native/sync", name="reconcile")
def reconcile_instances() -> list[InstanceDrift]:
    return composio.reconcile_instances()
