"""The Composio tools of a trigger's toolkit. They run on the user's account for that toolkit."""

import json

from cachetools.func import ttl_cache

from bot0_dagster.agent.external_tools.annotated_tool import declare_annotated_tool
from bot0_dagster.agent.tool_patterns import sanitize_tool_name
from bot0_dagster.agent.tools.declaration import Tool, ToolContext
from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.db import composio_instances, users
from bot0_dagster.errors import ToolError
from bot0_dagster.sources.composio import catalogue, client


@ttl_cache(ttl=catalogue.CACHE_SECONDS)
def load_tools(toolkit: str) -> list[Tool]:
    catalogue.validate_toolkit(toolkit)
    return [
        _build_tool(json.loads(exact_json.dumps(item)), toolkit)
        for item in client.list_items("tools", toolkit_slug=toolkit, limit=catalogue.MAX_PAGE_SIZE)
        if not item.get("is_deprecated")
    ]


def _build_tool(item: Json, toolkit: str) -> Tool:
    def execute_tool(context: ToolContext, /, **arguments: Json) -> Json:
        claim = context.attempt.claim
        user_id = users.get_user(claim.user_id).composio_id
        account_id = _select_account_id(user_id, toolkit, composio_instances.get_account_id(claim.trigger_id))
        return client.execute_tool(item["slug"], arguments, user_id, account_id).get("data")

    return declare_annotated_tool(
        sanitize_tool_name(item["slug"]),
        execute_tool,
        item.get("description"),
        {"type": "object", "properties": {}} | (item.get("input_parameters") or {}),
        is_read_only=catalogue.has_read_only_tag(item),
    )


def _select_account_id(user_id: str, toolkit: str, trigger_account_id: str | None) -> str | None:
    """Return `trigger_account_id` if it belongs to `toolkit`, else the user's first active one that does.

    With None, Composio selects the account by `user_id`, or runs a tool that needs no account.
    """
    if not trigger_account_id:
        return None
    accounts = client.list_accounts(user_id)
    if trigger_account_id not in [account.id for account in accounts]:
        raise ToolError(f"The trigger's account {trigger_account_id} is no longer connected.")
    statuses = {account.id: account.status for account in accounts if account.toolkit.slug == toolkit}
    if trigger_account_id in statuses:
        return trigger_account_id
    return next((account_id for account_id, status in statuses.items() if status == "ACTIVE"), None)
