"""The steps that validating, deploying and resuming a Composio trigger take at Composio."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from bot0_dagster.db import composio_instances, triggers, users
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.trigger import Definition, Trigger
from bot0_dagster.sources import registry
from bot0_dagster.sources.composio import catalogue, client, instances, subscription

if TYPE_CHECKING:
    from bot0_dagster.sources.composio.options import ComposioSource


def resolve_definition(principal: Principal, definition: Definition, source: ComposioSource) -> Definition:
    """Validate the slug, config and account of `source`. The toolkit defaults to that of the trigger type."""
    trigger_type = catalogue.get_trigger_type(source.composio_slug)
    catalogue.validate_config(trigger_type, source.composio_config)
    client.validate_account(users.get_current_user(principal).composio_id, source.composio_account_id)
    fields = definition.to_fields() | {"composio_slug": trigger_type["slug"]}
    if definition.permissions.toolkit is None and (toolkit := trigger_type.get("toolkit")):
        fields["toolkit"] = toolkit.get("slug")
    return registry.parse_definition(fields)


def deploy_instance(
    principal: Principal, source: ComposioSource, previous: Trigger | None, save: Callable[[], Trigger]
) -> list[str]:
    """Enable the instance of `source`, call `save`, and release the previous instance. Return warnings."""
    user = users.get_current_user(principal)
    with composio_instances.lock_instances():
        instance_id = instances.enable_instance(source, user)
        trigger = save()
        synced_at = triggers.get_database_time()
        triggers.update_trigger(trigger.id, composio_trigger_id=instance_id, synced_at=synced_at)
    # The new instance is included, since the trigger may be paused.
    affected_ids = {instance_id, previous.composio_trigger_id if previous else None}
    warnings = [warning for key in affected_ids for warning in instances.try_release_instance(key)]
    return warnings + subscription.ensure_subscription(user)


def resume_instance(trigger: Trigger, source: ComposioSource, save: Callable[[], None]) -> None:
    """Enable the instance of `trigger`, or recreate it if it was deleted, and call `save`."""
    with composio_instances.lock_instances():
        instance_id = instances.enable_instance(source, users.get_user(trigger.user_id))
        triggers.update_trigger(trigger.id, composio_trigger_id=instance_id)
        save()
