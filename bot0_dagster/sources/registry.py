"""The source kinds, the options of each, and the validation of a definition against them.

A separately installed package adds a kind with an entry point in the group `bot0.sources`. The entry point's
name is the kind, and its value names a subclass of `Source`.
"""

import difflib
import logging
from functools import cache
from pkgutil import resolve_name

from bot0_dagster.errors import Bot0Error, FieldError
from bot0_dagster.models.options import Declaration, Fields, collect_declarations
from bot0_dagster.models.source import Source, UnavailableSource
from bot0_dagster.models.trigger import COMMON_GROUPS, IDENTITY_FIELDS, Definition

ENTRY_POINT_GROUP = "bot0.sources"

_BUILT_IN_SOURCES = {
    "feed": "bot0_dagster.sources.polling.feed.options:FeedSource",
    "page": "bot0_dagster.sources.polling.page.options:PageSource",
    "browser": "bot0_dagster.sources.polling.page.options:BrowserSource",
    "api": "bot0_dagster.sources.polling.api.options:ApiSource",
    "visual": "bot0_dagster.sources.polling.visual.options:VisualSource",
    "script": "bot0_dagster.sources.polling.script.options:ScriptSource",
    "schedule": "bot0_dagster.sources.schedule.options:ScheduleSource",
    "watch": "bot0_dagster.sources.file_watch.options:FileWatchSource",
    "webhook": "bot0_dagster.sources.webhook.options:WebhookSource",
    "native": "bot0_dagster.sources.composio.options:ComposioSource",
    "manual": "bot0_dagster.sources.manual.options:ManualSource",
}

# The values of `type` that are not the name of a kind. `detector.kind`, where there is one, overrides them.
_KINDS_BY_TYPE = {
    **dict.fromkeys(("cron_script", "cron_api", "cron_dom0"), "script"),
    "composio_native": "native",
}

_logger = logging.getLogger(__name__)


@cache
def get_source_class(kind: str) -> type[Source]:
    """Import and return the class of `kind`. A built-in kind needs no scan of the entry points."""
    if kind in _BUILT_IN_SOURCES:
        source_class: type[Source] = resolve_name(_BUILT_IN_SOURCES[kind])
        return source_class
    if kind not in (plugins := _find_plugins()):
        raise FieldError(
            "type", f"Bad type: {kind!r} is not one of {', '.join([*_BUILT_IN_SOURCES, *plugins])}."
        )
    try:
        return _load_plugin(kind, plugins[kind])
    except Exception as error:
        raise Bot0Error(f"Cannot load the source {kind} from {plugins[kind]}: {error}") from error


@cache
def list_source_classes() -> list[type[Source]]:
    """Return the class of each kind. A plugin that does not load is logged and left out."""
    source_classes = []
    for kind in _BUILT_IN_SOURCES | _find_plugins():
        try:
            source_classes.append(get_source_class(kind))
        except Bot0Error as error:
            _logger.warning("%s", error)
    return source_classes


def list_kinds() -> list[str]:
    return [source_class.kind for source_class in list_source_classes()]


def list_declarations(kind: str | None = None) -> list[Declaration]:
    """Return the options of a trigger of `kind`, or by default those of all kinds, each once."""
    source_classes = [get_source_class(kind)] if kind else list_source_classes()
    return collect_declarations(*source_classes, *COMMON_GROUPS)


def list_kinds_with(declaration: Declaration) -> list[str]:
    """Return the kinds whose source has this option. The list is empty for an option of every trigger."""
    return [
        source_class.kind
        for source_class in list_source_classes()
        if source_class.get_declarations().get(declaration.name) is declaration
    ]


def get_default_fields() -> Fields:
    """Return each stored option of each kind, with the value that it has when it is not set."""
    groups = [*list_source_classes(), *COMMON_GROUPS]
    defaults = {name: value for group in groups for name, value in group.get_default_fields().items()}
    del defaults["daemon"]
    return defaults


def build_kind_fields(kind: str) -> Fields:
    """Return the fields that select `kind`. `get_kind` reverses this."""
    return get_source_class(kind).get_kind_fields()


def get_kind(fields: Fields) -> str:
    """Return the kind that the flat `fields` select."""
    if (detector := fields.get("detector")) is None:
        trigger_type = str(fields.get("type", "cron_script"))
        return _KINDS_BY_TYPE.get(trigger_type, trigger_type)
    if not isinstance(detector, dict):
        raise FieldError("detector", "Bad detector: it must be an object.")
    if not (isinstance(kind := detector.get("kind"), str) and kind):
        raise FieldError("kind", "Bad detector: it needs a kind, such as feed.")
    return kind


def parse_definition(fields: Fields) -> Definition:
    """Validate the flat `fields` as a whole. Raise Bot0Error for the first problem."""
    source_class = get_source_class(get_kind(fields))
    _reject_foreign_fields(source_class, fields)
    for name, declaration in source_class.get_declarations().items():
        if declaration.field.is_required() and declaration.get_value(fields) in (None, "", []):
            raise FieldError(name, f"A {source_class.kind} trigger needs {name}.")
    return Definition.from_source(source_class.from_fields(fields), fields)


def list_stored_declarations(fields: Fields) -> list[Declaration]:
    """Return the options of the row whose flat form is `fields`, even if its plugin is missing."""
    try:
        return list_declarations(get_kind(fields))
    except Bot0Error:
        return collect_declarations(*COMMON_GROUPS)


def load_stored_source(fields: Fields) -> Source:
    """Return the source of a row. A row whose plugin is missing can still be listed, shown and deleted."""
    try:
        return get_source_class(get_kind(fields)).from_stored_fields(fields)
    except Bot0Error as error:
        return UnavailableSource.from_error(get_kind(fields), fields, error)


def _reject_foreign_fields(source_class: type[Source], fields: Fields) -> None:
    """Reject an unknown name, and another kind's option unless it has its default."""
    parent = source_class.parent_field
    known = {(item.parent, item.name) for item in list_declarations(source_class.kind)}
    known |= {("", name) for name in (*IDENTITY_FIELDS, parent)} | {(parent, "kind")} - {("", "kind")}
    given = {("", name): value for name, value in fields.items()}
    given |= {(parent, name): value for name, value in (fields.get(parent) or {}).items()} if parent else {}
    for (container, name), value in given.items():
        if (container, name) not in known:
            _reject_foreign_field(source_class, container, name, value)


def _reject_foreign_field(source_class: type[Source], parent: str, name: str, value: object) -> None:
    declarations = list_declarations()
    if not parent and value is None and name in {item.parent for item in declarations}:
        return
    siblings = [item for item in declarations if item.parent == parent]
    if not (matches := [item for item in siblings if item.name == name]):
        close = difflib.get_close_matches(name, [item.name for item in siblings], 1)
        hint = "".join(f" Did you mean {suggestion}?" for suggestion in close)
        raise FieldError(name, f"A {parent or 'trigger'} has no option {name}.{hint}")
    if value not in (matches[0].unset_value, None, ""):
        kinds = ", ".join(kind for item in matches for kind in list_kinds_with(item))
        raise FieldError(name, f"{name} is for {kinds}, not for {source_class.kind}.")


@cache
def _find_plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry_point.name: entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP)}


def _load_plugin(kind: str, import_string: str) -> type[Source]:
    source_class = resolve_name(import_string)
    if not (isinstance(source_class, type) and issubclass(source_class, Source)):
        raise TypeError("it is not a subclass of Source.")
    if source_class.kind != kind or get_kind(source_class.get_kind_fields()) != kind:
        raise ValueError(f"its kind and trigger_type must be {kind!r}.")
    common = collect_declarations(*COMMON_GROUPS)
    reserved = {
        *IDENTITY_FIELDS,
        *(item.name for item in common),
        *(item.flag for item in common if item.flag),
    }
    for item in source_class.get_declarations().values():
        if conflicts := reserved & {item.parent or item.name, item.flag}:
            raise ValueError(f"every trigger already has {min(conflicts)}.")
    return source_class
