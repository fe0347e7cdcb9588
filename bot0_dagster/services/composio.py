"""Composio's catalogue, a user's connected accounts, and the webhook subscription."""

from itertools import islice

from bot0_dagster.config import get_settings
from bot0_dagster.db import users
from bot0_dagster.errors import wrap_field_errors
from bot0_dagster.models.principal import Principal
from bot0_dagster.services.users import require_operator
from bot0_dagster.sources.composio import catalogue, client, reconciler, subscription
from bot0_dagster.sources.composio.reconciler import InstanceDrift
from bot0_dagster.sources.composio.resources import (
    AccountLink,
    ConnectedAccount,
    Subscription,
    ToolEntry,
    TriggerTypeEntry,
)


def list_trigger_types(toolkit: str | None = None) -> list[TriggerTypeEntry]:
    trigger_types = catalogue.list_trigger_types(toolkit and toolkit.lower())
    if toolkit and not trigger_types:
        catalogue.validate_toolkit(toolkit.lower())
    return trigger_types


def get_trigger_type(slug: str) -> TriggerTypeEntry:
    return catalogue.get_trigger_type(slug)


def search_tools(query: str | None, toolkit: str | None, limit: int) -> list[ToolEntry]:
    if toolkit:
        catalogue.validate_toolkit(toolkit.lower())
    return list(islice(catalogue.iterate_tools(toolkit and toolkit.lower(), query, page_size=limit), limit))


def validate_toolkit(toolkit: str) -> None:
    """Raise FieldError for an unknown `toolkit`. Without an API key, the first attempt checks it instead."""
    if get_settings().composio_api_key:
        with wrap_field_errors("toolkit"):
            catalogue.validate_toolkit(toolkit)


def list_accounts(principal: Principal) -> list[ConnectedAccount]:
    return client.list_accounts(users.get_current_user(principal).composio_id)


def create_account_link(principal: Principal, auth_config_id: str) -> AccountLink:
    return client.create_account_link(users.get_current_user(principal).composio_id, auth_config_id)


def create_subscription(principal: Principal, replace: bool = False) -> Subscription:
    require_operator(principal)
    return subscription.create_subscription(replace)


def reconcile_instances() -> list[InstanceDrift]:
    return reconciler.reconcile_instances()
