"""Exports deployed triggers as agent files. Each file then defines the same row."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bot0_dagster.agent_files import discovery, exporter
from bot0_dagster.agent_files.file_parser import parse_agent_file
from bot0_dagster.common import exact_json
from bot0_dagster.common.text import MIN_SECRET_CHARS
from bot0_dagster.config import get_settings, select_secret_values
from bot0_dagster.db import daemons, workspaces
from bot0_dagster.errors import Bot0Error
from bot0_dagster.models.agent_file import AgentFile
from bot0_dagster.models.options import Fields
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.trigger import Trigger
from bot0_dagster.services import file_triggers, triggers
from bot0_dagster.services.users import require_operator

_URL_WITH_PASSWORD = re.compile(r"://[^\s/:@]*:[^\s/@${%][^\s/@]*@")
_LITERAL_AUTHORIZATION = re.compile(r"(?i)authorization: *(bearer|basic|token) +[\w+/=.~-]{8}")
# The process environment has many values that only look like secrets by name, such as PWD.
_TOKEN_VALUE = re.compile(r"[^\s/@]{16,}")


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    name: str
    # The agent file that defines the trigger. It is None only if there is an `error`.
    file: str | None = None
    # The files that this export created. None is created for a trigger that a file already defines.
    written: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def export_triggers(principal: Principal, names: Sequence[str] = ()) -> list[ExportResult]:
    """Export `names`, by default each trigger that has no agent file. A failure does not stop the rest."""
    require_operator(principal)
    workspace = get_settings().workspace
    if (recorded := workspaces.get_workspace()) not in (None, str(workspace)):
        raise Bot0Error(f"Agent files belong in the workspace, {recorded}. Run `bot0 export` there.")
    all_names = dict.fromkeys(names) or [summary.name for summary in triggers.list_triggers(principal)]
    selected = [triggers.find_trigger(principal, name) for name in all_names]
    results = []
    for trigger in (trigger for trigger in selected if names or not trigger.file):
        try:
            results.append(_export_trigger(trigger, workspace))
        except (Bot0Error, OSError) as error:
            results.append(ExportResult(name=trigger.name, error=f"Cannot export {trigger.name}: {error}"))
    return results


def _export_trigger(trigger: Trigger, workspace: Path) -> ExportResult:
    if trigger.file and (
        trigger.source_daemon_id != daemons.get_local_daemon().id or Path(trigger.file.path).exists()
    ):
        return ExportResult(name=trigger.name, file=trigger.file.path)
    _check_exportable(trigger, workspace)
    hook_id = (trigger.hook_id or trigger.id) if trigger.source.get_url(trigger) else None
    files = exporter.render_files(_build_fields(trigger, workspace), workspace, hook_id)
    *_, agent_path = files
    with ExitStack() as rollback:
        for path, text in files.items():
            file_triggers.create_file(path, text)
            rollback.callback(path.unlink)
        parsed = parse_agent_file(agent_path, workspace)
        if differences := file_triggers.adopt_trigger(trigger.id, parsed):
            raise Bot0Error(
                f"a file would not have the same {', '.join(differences)}. "
                "It was edited meanwhile, or one of its paths has become a symbolic link."
            )
        rollback.pop_all()
    warning = f"{trigger.name} was disabled when its file was removed. To start it, delete `enabled: false`."
    warnings = [] if trigger.is_enabled else [warning]
    return ExportResult(
        name=trigger.name, file=str(agent_path), written=list(map(str, files)), warnings=warnings
    )


def _check_exportable(trigger: Trigger, workspace: Path) -> None:
    if file := trigger.file:
        exported_file = AgentFile(path=file.path, dialect="bot0", enabled=file.enabled)
        if file.to_fields() != exported_file.to_fields():
            raise Bot0Error(f"{file.path} had keys that an export cannot write. Restore that file.")
    if trigger.home_daemon_id:
        raise Bot0Error("it has failed over. Export it once it is back on its own daemon.")
    if path := discovery.find_agent_file(workspace, trigger.name):
        raise Bot0Error(f"{path} exists already.")
    if secret := _find_secret(trigger.to_fields()):
        raise Bot0Error(f"{secret}, and no secret is written to a file. Remove it with `bot0 edit` first.")


def _build_fields(trigger: Trigger, workspace: Path) -> Fields:
    """For a trigger on another daemon, a `cwd` of `workspace` stands for that daemon's workspace."""
    fields = trigger.to_fields()
    if trigger.target_daemon_id == daemons.get_local_daemon().id:
        return fields
    is_in_workspace = trigger.cwd == workspaces.get_workspace(trigger.target_daemon_id)
    return fields | {
        "daemon": str(trigger.target_daemon_id),
        "cwd": str(workspace) if is_in_workspace else trigger.cwd,
    }


def _find_secret(fields: Fields) -> str | None:
    """Describe a field that holds the value of a secret variable, a password or a token, if one does."""
    tokens = {name: value for name, value in os.environ.items() if _TOKEN_VALUE.fullmatch(value)}
    secrets = {
        name: exact_json.dumps(value)[1:-1]
        for name, value in (tokens | dict(get_settings().dotenv)).items()
        if len(value) >= MIN_SECRET_CHARS and select_secret_values({name: value})
    }
    for field_name, value in fields.items():
        text = exact_json.dumps(value)
        if variable := next((name for name, secret in secrets.items() if secret in text), None):
            return f"its {field_name} holds the value of {variable}"
        if _URL_WITH_PASSWORD.search(text):
            return f"its {field_name} holds a URL with a password"
        if _LITERAL_AUTHORIZATION.search(text):
            return f"its {field_name} holds the value of an Authorization header"
    return None
