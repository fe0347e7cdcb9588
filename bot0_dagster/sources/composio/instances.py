"""Creates, disables and deletes trigger instances at Composio. Several triggers may share one instance."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import batched
from typing import TYPE_CHECKING

from bot0_dagster.db import composio_instances
from bot0_dagster.db.users import User
from bot0_dagster.errors import Bot0Error, ComposioError
from bot0_dagster.sources.composio import client
from bot0_dagster.sources.composio.resources import RemoteInstance

if TYPE_CHECKING:
    from bot0_dagster.sources.composio.options import ComposioSource

# The instance is already deleted or disabled.
_ALREADY_RELEASED_STATUSES = (404, 409, 410)
_IDS_PER_REQUEST = 50


def enable_instance(source: ComposioSource, user: User) -> str:
    """Create an instance, or enable an identical one, and return its id. Call this under `lock_instances`."""
    body = {"user_id": user.composio_id, "trigger_config": source.composio_config}
    if source.composio_account_id:
        body["connected_account_id"] = source.composio_account_id
    response = client.send_request("POST", "trigger_instances", source.composio_slug, "upsert", body=body)
    if not (instance_id := response.get("trigger_id")):
        raise ComposioError("Composio's response to an upsert has no trigger_id.", 502)
    remote = None
    # The instance now exists, so it is recorded even if this fails. The reconciler adds the missing values.
    with suppress(ComposioError):
        remote = fetch_remote_instances([instance_id]).get(instance_id)
    uuid, account_id = (remote.uuid, remote.account_id) if remote else (None, None)
    composio_instances.save_instance(instance_id, user.id, uuid, account_id)
    return str(instance_id)


def release_instance(instance_id: str) -> None:
    """Delete the instance if no trigger uses it, or disable it if all its triggers are paused."""
    with composio_instances.lock_instances():
        triggers = composio_instances.list_instance_triggers(instance_id)
        path = ("trigger_instances", "manage", instance_id)
        try:
            if not triggers:
                client.send_request("DELETE", *path)
            elif all(trigger.is_paused for trigger in triggers):
                client.send_request("PATCH", *path, body={"status": "disable"})
        except ComposioError as error:
            if error.status not in _ALREADY_RELEASED_STATUSES:
                raise
        if not triggers:
            composio_instances.delete_instance(instance_id)


def try_release_instance(instance_id: str | None) -> list[str]:
    """Like `release_instance`, but return a failure as a warning, since the reconciler retries it."""
    try:
        if instance_id:
            release_instance(instance_id)
    except Bot0Error as error:
        return [f"The instance at Composio could not be updated, so bot0 will try again later. {error}"]
    return []


def fetch_remote_instances(instance_ids: Iterable[str]) -> dict[str, RemoteInstance]:
    """Return those of `instance_ids` that exist at Composio, enabled or not."""
    return {
        item["id"]: RemoteInstance(
            uuid=item.get("uuid"),
            account_id=item.get("connected_account_id"),
            config=item.get("trigger_config") or {},
            is_disabled=bool(item.get("disabled_at")),
        )
        for batch in batched(instance_ids, _IDS_PER_REQUEST, strict=False)
        for item in client.list_items(
            "trigger_instances", "active", trigger_ids=",".join(batch), show_disabled="true"
        )
    }
