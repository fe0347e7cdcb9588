"""Converts an agent file into the fields of a trigger. Each option's key comes from its declaration."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID, uuid5

from bot0_dagster.agent_files import agentmd, discovery, frontmatter, keys, references
from bot0_dagster.agent_files.frontmatter import Document
from bot0_dagster.agent_files.keys import Entries, FileKeys
from bot0_dagster.agent_files.option_values import parse_option
from bot0_dagster.agent_files.unknown_keys import check_unknown_key
from bot0_dagster.common.text import expand_user_path
from bot0_dagster.errors import Bot0Error, DatabaseUnavailableError, FieldError
from bot0_dagster.models.agent_file import AgentFile, normalize_name
from bot0_dagster.models.options import Fields, merge_fields
from bot0_dagster.models.trigger import Definition
from bot0_dagster.sources import registry

# Changing this would change the URL of every webhook that a file defines.
_HOOK_ID_NAMESPACE = UUID("6f1d0c52-8b7e-4a39-9d54-b07c3e2a91f8")


@dataclass(frozen=True, kw_only=True)
class ParsedAgentFile:
    document: Document
    name: str
    fields: Fields
    # The id in the URL of a source that has one.
    hook_id: UUID
    warnings: list[str]
    script_paths: list[Path]
    # The key as written, by field name.
    keys: dict[str, str]

    def build_definition(self) -> Definition:
        """Validate the fields without a database. The daemon is a placeholder, and paths are not resolved."""
        with self.locate_errors():
            fields = {name: value for name, value in self.fields.items() if name != "daemon"}
            return registry.parse_definition(fields | {"target_daemon_id": UUID(int=0)})

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the path and line to an error about `fields`, and name the key in place of the field."""
        try:
            yield
        except DatabaseUnavailableError:
            raise
        except Bot0Error as error:
            field = error.field if isinstance(error, FieldError) else ""
            key = self.keys.get(field, "trigger")
            problem = _rename_field(str(error), field, key) if field in self.keys else str(error)
            raise Bot0Error(self.document.format_message(key, problem)) from None


def parse_agent_file(path: Path, workspace: Path) -> ParsedAgentFile:
    document = frontmatter.read_document(path)
    if len(variants := discovery.list_case_variants(path)) > 1:
        raise Bot0Error(f"{path}:1: {' and '.join(variants)} have the same name.")
    with document.locate_errors():
        return _parse_document(document, workspace)


def _parse_document(document: Document, workspace: Path) -> ParsedAgentFile:
    entries = keys.flatten_mapping(document.values)
    file_keys = FileKeys.from_entries(entries)
    kind, name = file_keys.kind, normalize_name(document.path.stem)
    warnings = []
    if document.body:
        if "prompt" in entries:
            warnings.append(("prompt", "The key prompt is ignored, since the body is the prompt."))
        entries["prompt"] = document.body
    translation = _translate_entries(entries, file_keys, workspace)
    warnings += _check_unknown_keys(entries, kind)

    file = AgentFile(path=str(document.path), **translation.file_fields)
    fields = registry.build_kind_fields(kind) | {
        "name": name,
        "cwd": str(workspace),
        "agent_file": file.to_fields(),
    }
    keys_by_field = {"hook_id": "trigger.hook_id"}
    for key in keys.get_declarations(kind) | entries:
        if declaration := keys.find_declaration(kind, key):
            keys_by_field[declaration.name] = written_key = translation.written_keys.get(key, key)
            if key in entries:
                fields = merge_fields(fields, parse_option(declaration, written_key, entries[key], workspace))
    warnings += [(keys_by_field[field], text) for field, text in references.find_problems(fields, workspace)]
    scripts = discovery.select_script_references(document.values)
    return ParsedAgentFile(
        document=document,
        name=name,
        fields=fields,
        hook_id=file_keys.hook_id or uuid5(_HOOK_ID_NAMESPACE, name.encode(errors="surrogateescape")),
        warnings=[document.format_message(key, text) for key, text in warnings],
        script_paths=[expand_user_path(workspace, script) for script in scripts],
        keys=keys_by_field,
    )


def _translate_entries(entries: Entries, file_keys: FileKeys, workspace: Path) -> agentmd.Translation:
    """Rewrite `entries` in place, so that each option is under its declared key."""
    if file_keys.kind not in (kinds := registry.list_kinds()):
        problem = f"{file_keys.kind!r} is not one of {', '.join(kinds)}"
        raise FieldError("trigger.type", f"Bad trigger.type: {problem}.")
    file_fields = file_keys.model_dump(include=set(AgentFile.model_fields))
    if file_keys.on_pending:
        file_fields["skip_while_waiting"] = file_keys.on_pending == "skip"
    translation = agentmd.Translation(entries, workspace, file_keys.kind, file_fields)
    agentmd.expand_shorthands(translation)
    if file_keys.dialect == "agentmd":
        agentmd.apply_defaults(translation)
    return translation


def _check_unknown_keys(entries: Entries, kind: str) -> list[tuple[str, str]]:
    """Return each key that is ignored, with its warning."""
    known_keys = [*keys.get_declarations(kind), *FileKeys.list_keys(), *agentmd.KEYS]
    unknown_keys = (key for key in entries if key not in known_keys and not keys.find_declaration(kind, key))
    return [(key, check_unknown_key(key, known_keys)) for key in unknown_keys]


def _rename_field(message: str, field: str, key: str) -> str:
    return re.sub(rf"(?<![\w.-]){re.escape(field)}\b", key, message, count=1)
