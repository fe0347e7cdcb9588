"""Converts a trigger into an agent file and its scripts. `file_parser` reverses this exactly.

The file has `dialect: bot0`, so its defaults are those of the declarations and its prompt is literal text.
"""

import re
from pathlib import Path, PurePath
from uuid import UUID

from bot0_dagster.agent_files import frontmatter, keys
from bot0_dagster.agent_files.keys import Entries
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models import syntax
from bot0_dagster.models.agent_file import AGENTS_DIRECTORY
from bot0_dagster.models.options import Declaration, Fields
from bot0_dagster.models.stored_paths import WORKSPACE_PREFIX, encode_path
from bot0_dagster.sources import registry

_DIALECT_COMMENT = "  # The defaults are those of `bot0 deploy`, and the prompt is literal text"
# The order of the top-level keys that come before the others.
_LEADING_KEYS = ("dialect", "description", "enabled", "trigger")


def render_files(fields: Fields, workspace: Path, hook_id: UUID | None = None) -> dict[Path, str]:
    """Return the text of each file that defines the flat `fields`, by path. The agent file is the last."""
    kind = registry.get_kind(fields)
    entries: Entries = {"dialect": "bot0", "trigger.type": kind}
    files: dict[Path, str] = {}
    for key, declaration in keys.get_declarations(kind).items():
        if declaration.option.syntax is syntax.FILE_CONTENT:
            entries[key] = _export_script(declaration, fields, files)
        elif not _has_default_value(declaration, fields, workspace):
            entries[key] = _format_value(declaration, fields, workspace)
    if hook_id:
        entries["trigger.hook_id"] = str(hook_id)
    if fields["agent_file"] and not fields["agent_file"]["enabled"]:
        entries["enabled"] = False
    files[Path(AGENTS_DIRECTORY, f"{fields['name']}.md")] = _format_agent_file(entries)
    return {workspace / path: text for path, text in files.items()}


def _format_agent_file(entries: Entries) -> str:
    """The prompt is the body, unless only YAML can preserve its text."""
    values = keys.nest_entries(entries)
    body = values.pop("prompt", "") if frontmatter.is_valid_body(values.get("prompt", "")) else ""
    leading_values = {key: values[key] for key in _LEADING_KEYS if key in values}
    text = frontmatter.format_document(leading_values | values, body)
    return text.replace("dialect: bot0", f"dialect: bot0{_DIALECT_COMMENT}", 1)


def _has_default_value(declaration: Declaration, fields: Fields, workspace: Path) -> bool:
    if declaration.name == "cwd":
        return bool(fields["cwd"] == str(workspace))
    companion = declaration.group.get_declarations().get(declaration.option.companion)
    return all(item.get_value(fields) == item.default for item in filter(None, [declaration, companion]))


def _format_value(declaration: Declaration, fields: Fields, workspace: Path) -> Json:
    """A path inside the workspace is written relative to it, so that the file works in any clone."""
    if declaration.option.syntax is syntax.JSON:
        # JSON text keeps the spelling of each number, which YAML would not.
        return declaration.format_arguments(fields)[0]

    def make_relative(path: str) -> str:
        stored_path = encode_path(path, str(workspace))
        is_relative = declaration.option.is_path and stored_path.startswith(WORKSPACE_PREFIX)
        return "." + stored_path.removeprefix(WORKSPACE_PREFIX) if is_relative else stored_path

    return declaration.map_paths(declaration.format_file_value(fields), make_relative)


def _export_script(declaration: Declaration, fields: Fields, scripts: dict[Path, str]) -> Json:
    """Add the option's file to `scripts`, named after the trigger, and return the value of its key."""
    text, script_name = fields[declaration.name], fields[declaration.option.companion]
    if "\r" in text or text.startswith("\ufeff") or not text.strip():
        # Reading a file would normalize or reject this text.
        return {"name": script_name, "text": text}
    suffix = PurePath(script_name).suffix
    suffix = suffix if re.fullmatch(r"(?a)\.\w{1,10}", suffix) and suffix.lower() != ".md" else ".script"
    stem = f"{fields['name']}.{declaration.name}" if scripts else fields["name"]
    path = Path(AGENTS_DIRECTORY, stem + suffix)
    scripts[path] = text
    return str(path) if path.name == script_name else {"path": str(path), "name": script_name}
