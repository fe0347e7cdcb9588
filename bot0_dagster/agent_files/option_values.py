"""Converts the YAML value of one key into the fields that its option sets."""

import re
from functools import partial
from pathlib import Path

from bot0_dagster.agent_files import keys
from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.errors import FieldError, wrap_field_errors
from bot0_dagster.models import syntax
from bot0_dagster.models.options import Declaration, Fields
from bot0_dagster.models.stored_paths import decode_path


class _ScriptKeys(keys.KeyGroup):
    """The long form of a key that names a file: its `path` or its `text`, and its `name` in the trigger."""

    path: str | None = None
    text: str | None = None
    name: str | None = None


def parse_option(declaration: Declaration, key: str, value: Json, workspace: Path) -> Fields:
    """Return the fields that `value` sets. An empty value sets none. Raise FieldError with `key`."""
    option = declaration.option
    if value is None:
        if declaration.parent:
            raise FieldError(key, f"{key} is empty. Put a value that has # in quotes.")
        return {}
    if option.syntax is syntax.FILE_CONTENT:
        return _parse_script(declaration, key, value, workspace)
    value = _convert_scalars(declaration, value)
    if isinstance(value, list):
        if not all(isinstance(item, str) for item in value):
            raise FieldError(key, f"Bad {key}: each item must be text.")
        if not (option.syntax or declaration.choices or declaration.holds_paths):
            # `parse_input` would drop an empty item, with which a flag clears its list.
            return declaration.build_fields(value)
    value = declaration.map_paths(value, partial(decode_path, workspace=str(workspace)))
    with wrap_field_errors(key):
        # A value that is only sometimes a path stays relative, as it does in the API.
        return declaration.parse_input(value, None if option.is_path_if else workspace)


def _parse_script(declaration: Declaration, key: str, value: Json, workspace: Path) -> Fields:
    entries = keys.flatten_mapping(value if isinstance(value, dict) else {"path": value}, f"{key}.")
    script = _ScriptKeys.from_entries(entries, f"{key}.")
    is_complete = bool(script.path) != bool(script.text) and (script.path or script.name)
    if not is_complete or entries.keys() - {f"{key}.{name}" for name in _ScriptKeys.list_keys()}:
        raise FieldError(key, f"Bad {key}: it must be a path, or hold a name and either path or text.")
    name_field = {declaration.option.companion: script.name} if script.name else {}
    if script.text:
        return declaration.build_fields(script.text) | name_field
    with wrap_field_errors(key):
        return declaration.parse_input(script.path, workspace) | name_field


def _convert_scalars(declaration: Declaration, value: Json) -> Json:
    """YAML types a scalar by its spelling. Convert a number to text where the option takes text."""
    option = declaration.option
    if option.syntax is syntax.JSON:
        return value if isinstance(value, str) else exact_json.dumps(value)
    if option.syntax in (syntax.DURATION, syntax.WHOLE_DURATION):
        return int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,20}", value) else value
    if declaration.value_type in (list, dict) and isinstance(value, dict):
        return {_format_number(name): _format_number(item) for name, item in value.items()}
    if declaration.value_type in (list, dict) and isinstance(value, list):
        return [_format_number(item) for item in value]
    return _format_number(value) if declaration.value_type in (str, list) or option.companion else value


def _format_number(value: Json) -> Json:
    return str(value) if type(value) in (int, float) else value
