"""Classifies the unknown keys of an agent file: an error if ignoring one could change how it runs.

Agentmd ignores all of them, and files in use carry metadata and model parameters. Those are warnings.
"""

import difflib
from collections.abc import Collection

from bot0_dagster.errors import FieldError

# Ignoring one of these, or a misspelling of one, changes nothing about when an agent runs or what it may do.
_COSMETIC_KEYS = {"name", "description", "icon", "title", "comment", "temperature", "max_tokens", "prompt"}
# Agentmd's docs show `triggers`, and Agentmd loads such a file as a manual agent.
_TOLERATED_KEYS = {"triggers"}
# The section of each key that is an error in any other section. Those of `settings` are added to these.
_SECTION_BY_KEY = {
    **dict.fromkeys(("every", "cron", "timezone", "missed", "debounce", "filter", "filters"), "trigger"),
    **dict.fromkeys(("enabled", "confirm", "permission_mode", "budget"), "the top level"),
    "read_only": "trigger or an entry of paths",
}
# Other schedulers' keys, with the nearest equivalent.
_EQUIVALENT_BY_KEY = {
    **dict.fromkeys(("disabled", "paused", "active"), "enabled"),
    **dict.fromkeys(("schedule", "interval"), "trigger.cron or trigger.every"),
    **dict.fromkeys(("once", "run_once", "until", "max_runs", "max_fires", "expires_at", "dry_run"), None),
}
_MISSPELLING_SIMILARITY = 0.8


def check_unknown_key(key: str, known_keys: Collection[str]) -> str:
    """Return a warning if the dotted `key` is safe to ignore. Otherwise raise FieldError."""
    section, _, name = key.rpartition(".")
    siblings = _list_names(section, known_keys)
    setting_names = [name for name in _list_names("settings", known_keys) if name not in _COSMETIC_KEYS]
    sections = _SECTION_BY_KEY | dict.fromkeys(setting_names, "settings")
    hint = f" It belongs under {sections[name]}." if name in sections else _suggest_key(name, siblings)
    if _can_affect_execution(section, name, [*siblings, *sections, *_EQUIVALENT_BY_KEY]):
        problem = f"Unknown key {key}, which could change when or how this runs."
        raise FieldError(key, problem + (hint or " Remove it."))
    return f"Unknown key {key} is ignored.{hint}"


def _list_names(section: str, known_keys: Collection[str]) -> list[str]:
    """Return the names of the keys and sections that are directly in `section`."""
    prefix = section and f"{section}."
    names = (key.removeprefix(prefix).partition(".")[0] for key in known_keys if key.startswith(prefix))
    return list(dict.fromkeys(names))


def _can_affect_execution(section: str, name: str, significant_names: list[str]) -> bool:
    if name in _COSMETIC_KEYS | _TOLERATED_KEYS:
        return False
    if section.partition(".")[0] in ("trigger", "paths"):
        return True
    nearest = difflib.get_close_matches(name, significant_names, 1, _MISSPELLING_SIMILARITY)
    return bool(nearest) and nearest[0] not in _COSMETIC_KEYS


def _suggest_key(name: str, siblings: list[str]) -> str:
    nearest = next(iter(difflib.get_close_matches(name, siblings, 1)), None)
    suggestion = _EQUIVALENT_BY_KEY.get(name, nearest)
    return f" Did you mean {suggestion}?" if suggestion else ""
