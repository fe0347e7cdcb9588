"""The bodies of the API's requests. Those that define a trigger are derived from the option declarations."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from bot0_dagster.common import exact_json
from bot0_dagster.common.exact_json import Json
from bot0_dagster.models.options import Declaration, Fields
from bot0_dagster.sources import registry


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DefinitionBody(RequestBody):
    initial_state: dict[str, Json] | None = Field(None, description="Start from this, with no seeding poll.")
    reseed: bool | None = Field(None, description="On a change of source: reseed, or keep the state.")
    confirm: bool = Field(False, description="Without this, new code or new permissions are only shown.")

    def get_changes(self) -> Fields:
        return self.model_dump(exclude_unset=True, exclude=set(DefinitionBody.model_fields))


def _build_option_fields() -> dict[str, Any]:
    """Return a type and a FieldInfo for each option. Any may be omitted. The definition validates them."""
    fields: dict[str, Any] = {}
    for declaration in registry.list_declarations():
        name, annotation = declaration.name, declaration.field.annotation
        if not declaration.parent:
            # Several kinds may each declare an option with this name.
            annotation = fields[name][0] | annotation if name in fields else annotation
            fields[name] = annotation, _build_optional_field(_describe_option(declaration))
        elif declaration.parent not in fields:
            schema = {"properties": _describe_nested_options(declaration.parent)}
            fields[declaration.parent] = dict[str, Json] | None, Field(None, json_schema_extra=schema)
    return fields


def _describe_nested_options(parent: str) -> Json:
    """The schema has no types for these, since each kind coerces and validates its own."""
    kinds = [source.kind for source in registry.list_source_classes() if source.parent_field == parent]
    descriptions = defaultdict(list, kind=[f"One of: {', '.join(kinds)}."])
    for declaration in registry.list_declarations():
        if declaration.parent == parent:
            descriptions[declaration.name].append(_describe_option(declaration))
    return {name: {"description": " ".join(texts)} for name, texts in descriptions.items()}


def _build_optional_field(description: str) -> Any:
    """With a factory, the schema states no default, since an edit keeps the trigger's value."""
    return Field(default_factory=lambda: None, description=description)


def _describe_option(declaration: Declaration) -> str:
    kinds = registry.list_kinds_with(declaration)
    default = (
        f" A new trigger's default: {exact_json.dumps(declaration.default)}." if declaration.default else ""
    )
    return declaration.option.help + (f" For {', '.join(kinds)}." if kinds else "") + default


if TYPE_CHECKING:
    Deploy = DefinitionBody
    Edit = DefinitionBody
else:
    _TYPE = Literal[*dict.fromkeys(source.trigger_type for source in registry.list_source_classes())]
    _INPUTS = Field({}, description="Merged with the trigger's. null removes one.")
    Deploy = create_model(
        "Deploy",
        __base__=DefinitionBody,
        name=(str, ...),
        type=(_TYPE, _build_optional_field("The kind of source. A detector or a script implies it.")),
        **_build_option_fields(),
    )
    Edit = create_model(
        "Edit",
        __base__=DefinitionBody,
        **_build_option_fields() | {"inputs": (dict[str, str | None], _INPUTS)},
    )


class Sample(RequestBody):
    payload: Json = None


class Run(RequestBody):
    arguments: list[str] = []


class Approval(RequestBody):
    arguments: dict[str, Json] | None = Field(
        None, description="Values that replace those in the call's arguments."
    )
    answer: str | None = None


class Denial(RequestBody):
    reason: str | None = None


class Connection(RequestBody):
    auth_config_id: str


class NewToken(RequestBody):
    label: str = ""
    user: str | None = Field(None, description="For the operator: the user who gets the token.")


class User(RequestBody):
    notify: str | None = Field(None, description="Apprise URLs.")


class Failure(BaseModel):
    error: str
