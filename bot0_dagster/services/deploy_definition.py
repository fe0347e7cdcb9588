"""Turns the flat fields of a deploy or an edit into a definition, with its paths and its daemon resolved."""

import os
from pathlib import Path

from bot0_dagster.common.text import UNSTORABLE, expand_user_path, to_storable
from bot0_dagster.config import get_settings
from bot0_dagster.db import daemons, triggers
from bot0_dagster.errors import Bot0Error, FieldError
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Fields, map_path_fields, merge_fields
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.providers import split_model
from bot0_dagster.models.source import Source
from bot0_dagster.models.trigger import Definition, Trigger
from bot0_dagster.services import daemons as daemon_service
from bot0_dagster.services.triggers import find_trigger, reject_if_file_defined
from bot0_dagster.sources import registry

# Setting one of these in an edit clears the other.
_EXCLUSIVE_FIELDS = {"response_prompt": "response_command", "response_command": "response_prompt"}


def read_script_fields(path: Path) -> Fields:
    """Return the fields that make the file at `path` a trigger's detection script."""
    text, name = syntax.FILE_CONTENT.parse(str(path))
    return {"detection_script": text, "script_name": name}


def get_default_placement() -> Fields:
    """`cwd` is fixed at the deploy, so that a poll does not depend on the directory of its caller."""
    return {"target_daemon_id": daemons.get_local_daemon().id, "cwd": str(get_settings().workspace)}


def build_deploy_definition(principal: Principal, fields: Fields) -> tuple[Definition, Trigger | None]:
    """Return the definition in `fields`, and the trigger of the same name that it would replace."""
    existing = triggers.get_trigger_by_name(principal, to_storable(str(fields.get("name"))))
    placement, local_daemon_id = get_default_placement(), daemons.get_local_daemon().id
    if existing and existing.target_daemon_id != local_daemon_id:
        if not existing.file:
            placement = {"target_daemon_id": existing.target_daemon_id, "cwd": existing.cwd}
        elif existing.source_daemon_id != local_daemon_id:
            raise Bot0Error(
                f"A file on another daemon defines {existing.name}. Use another name or, if that daemon is "
                f"gone, move it here with `bot0 edit {existing.name} --daemon {local_daemon_id}`."
            )
    definition = _parse_on_daemon(placement | _resolve_paths(fields, registry.get_kind(fields)))
    if existing and not (existing.file and definition.file and existing.file.path == definition.file.path):
        reject_if_file_defined(existing)
        if definition.file and not existing.file:
            raise Bot0Error(f"A deployed trigger is named {existing.name}. Delete it, or rename the file.")
    return definition, existing


def build_edit_definition(principal: Principal, name: str, changes: Fields) -> tuple[Definition, Trigger]:
    """Return the definition of the trigger `name` after `changes`, and that trigger."""
    existing = find_trigger(principal, name)
    reject_if_file_defined(existing)
    source_class = _select_source_class(existing, changes)
    fields = _convert_source(existing, source_class)
    fields |= {cleared: "" for field, cleared in _EXCLUSIVE_FIELDS.items() if changes.get(field)}
    changes = _resolve_paths(changes, source_class.kind)
    return _parse_on_daemon(source_class.merge_changes(fields, changes)), existing


def resolve_definition(fields: Fields) -> Definition:
    """Return the definition that a deploy of `fields` would give, whether or not its name is taken."""
    return _parse_on_daemon(get_default_placement() | _resolve_paths(fields, registry.get_kind(fields)))


def is_retyped(existing: Trigger, source_class: type[Source]) -> bool:
    """Whether the change of source is more than one polled kind replacing another."""
    return existing.source.kind != source_class.kind and not (existing.is_polled and source_class.is_polled)


def reject_retyping(existing: Trigger, source_class: type[Source]) -> None:
    """Only an agent file may retype its trigger."""
    if is_retyped(existing, source_class) and not existing.file:
        raise Bot0Error(
            f"{existing.name} is a {existing.type} trigger. Delete it first, or use another name."
        )


def _select_source_class(existing: Trigger, changes: Fields) -> type[Source]:
    """Return the kind that `changes` name, or imply with a polled kind's primary option, or else keep."""
    fields = merge_fields(existing.source.get_kind_fields(), {"detector": changes.get("detector")})
    if changes.get("detector") is None:
        implied = (
            source_class.get_kind_fields()
            for source_class in registry.list_source_classes()
            if source_class.is_polled and source_class.primary_option in changes
        )
        fields = changes if "type" in changes else next(implied, existing.source.get_kind_fields())
    source_class = registry.get_source_class(registry.get_kind(fields))
    reject_retyping(existing, source_class)
    return source_class


def _convert_source(existing: Trigger, source_class: type[Source]) -> Fields:
    """Return the fields of `existing` with the kind `source_class`, without the options that it lacks."""
    fields, old_source_fields = existing.to_fields(), existing.source.to_fields()
    kept = (
        item.build_fields(value)
        for item in source_class.get_declarations().values()
        if (value := item.get_value(old_source_fields)) is not None
    )
    common = {name: value for name, value in fields.items() if name not in old_source_fields}
    return common | merge_fields(source_class.get_kind_fields(), *kept)


def _resolve_paths(fields: Fields, kind: str) -> Fields:
    declarations = [item for item in registry.list_declarations(kind) if item.option.is_path]
    resolved = map_path_fields(declarations, fields, _resolve_path)
    if isinstance(cwd := resolved.get("cwd"), str):
        resolved["cwd"] = os.path.normpath(cwd)
        if not os.path.isdir(cwd):  # noqa: PTH112 (Path may raise)
            raise FieldError("cwd", f"Bad cwd: {to_storable(cwd)} is not a directory.")
    return resolved


def _resolve_path(path: str) -> str:
    """Return the real path. A trailing slash is kept, since it marks a directory to create."""
    if UNSTORABLE.search(path):
        return path
    real_path = os.path.realpath(expand_user_path(get_settings().workspace, path))
    return f"{real_path.rstrip('/')}/" if path.endswith("/") else real_path


def _parse_on_daemon(fields: Fields) -> Definition:
    """Validate `fields` for the daemon that `daemon` names, by default that of `target_daemon_id`."""
    fields, local_workspace = dict(fields), str(get_settings().workspace)
    previous_daemon = daemon_service.find_daemon(fields["target_daemon_id"])
    daemon = daemon_service.find_daemon(name) if (name := fields.pop("daemon", None)) else previous_daemon
    workspace = local_workspace if daemon.local else daemon.workspace
    if daemon.id != previous_daemon.id and fields["cwd"] in (previous_daemon.workspace, local_workspace):
        fields["cwd"] = workspace or fields["cwd"]
    definition = registry.parse_definition(fields | {"target_daemon_id": daemon.id})
    if definition.source.is_local_only and not daemon.local:
        raise FieldError(
            "daemon", f"A {definition.source.kind} runs where its files are. Define it on that daemon."
        )
    if definition.is_polled and daemon.role != "agent":
        raise Bot0Error(
            f"{daemon.label} is a {daemon.role}. A polled trigger needs an agent daemon: add --daemon."
        )
    # Only the workspace's agents/_config is protected from the writes of agents.
    if definition.permissions.uses_config_directory and not _is_same_path(definition.cwd, workspace):
        raise FieldError(
            "cwd", "cwd must be the workspace, whose agents/_config has the tools, skills and servers."
        )
    if definition.agent.response_model:
        split_model(definition.agent.response_model)
    return definition


def _is_same_path(path: str, other_path: str | None) -> bool:
    return other_path is not None and os.path.realpath(path) == os.path.realpath(other_path)
