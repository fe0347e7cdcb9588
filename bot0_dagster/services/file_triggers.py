"""Validates agent files, and loads each one into the trigger that it defines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID, uuid5

from bot0_dagster import PACKAGE_DATA
from bot0_dagster.agent_files import agentmd, discovery
from bot0_dagster.agent_files.file_parser import ParsedAgentFile, parse_agent_file
from bot0_dagster.common.exact_json import OMIT_IF_NONE
from bot0_dagster.config import get_settings
from bot0_dagster.db import (
    daemons,
    database,
    events,
    hook_ids,
    load_errors,
    memory,
    trigger_rows,
    triggers,
    users,
)
from bot0_dagster.errors import Bot0Error, FieldError
from bot0_dagster.models.agent_file import AGENTS_DIRECTORY, normalize_name
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.trigger import Definition, Trigger
from bot0_dagster.services import deploy
from bot0_dagster.services.deploy_definition import resolve_definition
from bot0_dagster.services.triggers import resume_trigger
from bot0_dagster.sources.file_watch.options import FileWatchSource
from bot0_dagster.sources.polling.options import PolledSource

STARTERS_DIRECTORY = PACKAGE_DATA / "examples" / "starters"


@dataclass(frozen=True, kw_only=True)
class ValidationResult:
    file: str
    name: str
    error: str | None
    warnings: list[str]
    # The trigger's type, if the file is valid.
    type: str | None = field(default=None, metadata=OMIT_IF_NONE)


def validate_files(paths: Sequence[Path] = ()) -> list[ValidationResult]:
    """Validate `paths`, by default the workspace's agent files. This needs no database, and runs nothing."""
    return [_validate_file(path) for path in paths or discovery.list_agent_files(get_settings().workspace)]


def create_starter_file(name: str, kind: str) -> Path:
    """Write the commented example for `kind` to a new agent file, and create its watched directory."""
    if not re.fullmatch(r"\w[\w -]{0,62}", name):
        raise Bot0Error(f"{name!r} must be up to 63 letters, digits, spaces and hyphens.")
    workspace = get_settings().workspace
    path = discovery.find_agent_file(workspace, name) or workspace / AGENTS_DIRECTORY / f"{name}.md"
    create_file(path, (STARTERS_DIRECTORY / f"{kind}.md").read_text())
    try:
        definition = parse_agent_file(path, workspace).build_definition()
    except Bot0Error:
        path.unlink()
        raise
    for directory in _list_missing_watch_paths(definition):
        directory.mkdir()
    return path


def create_file(path: Path, text: str) -> None:
    """Write `text` to `path`, which must not exist in any case variant."""
    path.parent.mkdir(exist_ok=True)
    try:
        with path.with_name(next(iter(discovery.list_case_variants(path)), path.name)).open("xb") as file:
            file.write(text.encode())
    except FileExistsError as error:
        raise Bot0Error(f"{error.filename} exists already.") from None


def load_file(principal: Principal, path: Path) -> ParsedAgentFile:
    """Create or update the trigger that `path` defines. Writing the file counts as the confirmation."""
    parsed = parse_agent_file(path, get_settings().workspace)
    definition = parsed.build_definition()
    with parsed.locate_errors():
        user = users.get_current_user(principal)
        hook_id = parsed.hook_id if user.is_operator else uuid5(parsed.hook_id, user.name)
        existing = _find_file_trigger(principal, parsed.name, hook_id)
        if existing and not existing.file and not definition.is_agentmd and user.is_operator:
            adopt_trigger(existing.id, parsed)
        reseed = existing is not None and _needs_reseed(existing, definition)
        proposal = deploy.propose_deploy(principal, parsed.fields, reseed=reseed)
        if proposal.changed_fields:
            deploy.apply_proposal(principal, proposal)
        if trigger := triggers.get_trigger_by_name(principal, parsed.name):
            if not existing:
                for section, content in agentmd.read_memory_sections(path):
                    memory.write_section(trigger.id, section, content, append=True)
            triggers.update_trigger(
                trigger.id,
                file_error=None,
                source_daemon_id=daemons.get_local_daemon().id,
                hook_id=hook_id if trigger.source.get_url(trigger) else None,
            )
            apply_enabled_flag(trigger)
    load_errors.delete_load_error(path)
    return parsed


def load_agent(principal: Principal, name: str) -> list[str]:
    """Load the agent file for `name`, if any, and those of the agents that it can call. Return warnings."""
    return _load_with_callees(principal, name, set())


def adopt_trigger(trigger_id: UUID, parsed: ParsedAgentFile) -> list[str]:
    """Make `parsed` the trigger's file if it has the same definition. Otherwise return the differing fields.

    The row's version is unchanged, so a poll that is in progress still commits.
    """
    definition = resolve_definition(parsed.fields)
    with database.transaction():
        changed_fields = definition.list_changed_fields(triggers.lock_trigger(trigger_id))
        if not (differences := [name for name in changed_fields if name != "agent_file"]):
            stored_file = trigger_rows.build_columns(definition)["agent_file"]
            triggers.update_trigger(
                trigger_id, agent_file=stored_file, source_daemon_id=daemons.get_local_daemon().id
            )
    return differences


def apply_enabled_flag(trigger: Trigger) -> None:
    """Set the status from the file's `enabled`. A pause belongs to the row, so no file can end it."""
    if trigger.is_enabled and trigger.status == "disabled":
        resume_trigger(trigger.id)
    elif not trigger.is_enabled and trigger.status not in ("paused", "disabled"):
        triggers.revise_trigger(trigger.id, status="disabled")
        events.sync_pause_holds()
        trigger.source.release_trigger(trigger)


def _validate_file(path: Path) -> ValidationResult:
    directory = path.absolute().parent
    workspace = directory.parent if directory.name == AGENTS_DIRECTORY else get_settings().workspace
    name, warnings = normalize_name(path.stem), list[str]()
    try:
        parsed = parse_agent_file(path, workspace)
        warnings += parsed.warnings
        definition = parsed.build_definition()
    except Bot0Error as error:
        return ValidationResult(file=str(path), name=name, error=str(error), warnings=warnings)
    missing_paths = _list_missing_watch_paths(definition)
    warnings += [f"{path.name} watches {missing}, which does not exist." for missing in missing_paths]
    return ValidationResult(file=str(path), name=name, error=None, warnings=warnings, type=definition.type)


def _load_with_callees(principal: Principal, name: str, loaded_paths: set[Path]) -> list[str]:
    path = discovery.find_agent_file(get_settings().workspace, name)
    if not path or path in loaded_paths:
        return []
    existing = triggers.get_trigger_by_name(principal, normalize_name(path.stem))
    if existing and not existing.file and not users.get_current_user(principal).is_operator:
        # The file is the operator's, and only has the name of this user's deployed trigger.
        return []
    loaded_paths.add(path)
    parsed = load_file(principal, path)
    warnings = list(parsed.warnings)
    for callee in parsed.fields.get("agents", []):
        with suppress(Bot0Error):
            warnings += _load_with_callees(principal, callee, loaded_paths)
    return warnings


def _list_missing_watch_paths(definition: Definition) -> list[Path]:
    watch_paths = definition.source.watch_paths if isinstance(definition.source, FileWatchSource) else []
    return [path for path in map(Path, watch_paths) if not path.exists()]


def _find_file_trigger(principal: Principal, name: str, hook_id: UUID) -> Trigger | None:
    """Return the trigger `name`. If its file was renamed and kept its `hook_id`, rename the row first.

    Raise FieldError if any other trigger's URL has `hook_id`.
    """
    existing = triggers.get_trigger_by_name(principal, name)
    if not (owner_id := hook_ids.find_other_owner(hook_id, existing.id if existing else None)):
        return existing
    owner = triggers.get_trigger_by_name(principal, str(owner_id))
    is_local = owner and owner.source_daemon_id == daemons.get_local_daemon().id
    if not existing and is_local and owner and owner.file and not Path(owner.file.path).exists():
        triggers.revise_trigger(owner.id, name=name)
        return triggers.get_trigger(owner.id)
    subject = f"the trigger {owner.name}" if owner else "another user's trigger"
    raise FieldError("hook_id", f"hook_id is in the URL of {subject}. Remove the key to get a new URL.")


def _needs_reseed(existing: Trigger, definition: Definition) -> bool:
    """Nobody can be asked whether the state still applies, so the source decides."""
    source = definition.source
    return existing.is_polled and isinstance(source, PolledSource) and source.needs_reseed(existing.source)
