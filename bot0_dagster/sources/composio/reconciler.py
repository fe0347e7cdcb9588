"""Compares each Composio trigger with its remote instance, and pauses or resumes it to match."""

from dataclasses import dataclass
from uuid import UUID

from bot0_dagster.db import composio_instances, outbox, triggers
from bot0_dagster.db.composio_instances import InstanceTrigger
from bot0_dagster.models import improvement_note
from bot0_dagster.sources.composio import instances
from bot0_dagster.sources.composio.resources import RemoteInstance


@dataclass(frozen=True, kw_only=True)
class InstanceDrift:
    # The trigger's name.
    trigger: str
    # How its instance differs from it.
    drift: str


def reconcile_instances() -> list[InstanceDrift]:
    """Return each difference from Composio, and release the instances that an earlier failure left active."""
    drifts, unused_ids = [], []
    with composio_instances.lock_instances():
        owner_ids = composio_instances.get_instance_owners()
        remote_instances = instances.fetch_remote_instances(owner_ids)
        for instance_id, user_id in owner_ids.items():
            if remote := remote_instances.get(instance_id):
                composio_instances.save_instance(instance_id, user_id, remote.uuid, remote.account_id)
            instance_triggers = composio_instances.list_instance_triggers(instance_id)
            for trigger in instance_triggers:
                if difference := _reconcile_trigger(trigger, remote):
                    drifts.append(InstanceDrift(trigger=trigger.name, drift=difference))
            is_paused = all(trigger.is_paused for trigger in instance_triggers)
            if not instance_triggers or (is_paused and remote and not remote.is_disabled):
                unused_ids.append(instance_id)
    for instance_id in unused_ids:
        instances.release_instance(instance_id)
    return drifts


def pause_stopped_trigger(trigger_id: UUID, problem: str) -> None:
    """Set an active trigger to `error_paused`, and alert its owner. Its stored events are still processed."""
    trigger = triggers.lock_trigger(trigger_id)
    if not trigger or trigger.status != "active":
        return
    fix = f"Re-authenticate the account if necessary, and run `bot0 resume {trigger.name}`."
    note = improvement_note.create_note(
        "bot0", "detection", problem, "No events will arrive.", fix, trigger.target_daemon_id
    )
    triggers.update_trigger(
        trigger.id,
        status="error_paused",
        last_error=problem,
        last_error_at=triggers.get_database_time(),
        improvement_notes=improvement_note.append_note(trigger.improvement_notes, note),
    )
    title = f"{trigger.name} has stopped at Composio"
    outbox.add_notification(trigger.id, "alert", title, f"{problem}\n{fix}")


def _reconcile_trigger(trigger: InstanceTrigger, remote: RemoteInstance | None) -> str | None:
    """Update the status of `trigger` to match `remote`, and return any difference."""
    triggers.update_trigger(trigger.id, synced_at=triggers.get_database_time())
    if trigger.is_paused:
        return None
    if not remote or remote.is_disabled:
        problem = "Its instance is disabled at Composio." if remote else "Its instance is gone from Composio."
        pause_stopped_trigger(trigger.id, problem)
        return problem
    if trigger.status == "error_paused":
        _resume_trigger(trigger.id)
    # Composio adds default values, so only the keys that the user set are compared.
    config = trigger.composio_config
    if changed_keys := [key for key, value in config.items() if remote.config.get(key, value) != value]:
        problem = f"Its config differs at Composio: {', '.join(changed_keys)}."
        title = f"{trigger.name} has drifted"
        outbox.add_notification(trigger.id, "alert", title, problem, once=f"{trigger.id} {problem[:500]}")
        return problem
    return None


def _resume_trigger(trigger_id: UUID) -> None:
    if (trigger := triggers.lock_trigger(trigger_id)) and trigger.status == "error_paused":
        notes = improvement_note.resolve_detection_notes(trigger.improvement_notes)
        triggers.update_trigger(trigger.id, status="active", last_error=None, improvement_notes=notes)
        title = f"{trigger.name} has resumed"
        outbox.add_notification(trigger.id, "alert", title, "Its instance is enabled at Composio again.")
