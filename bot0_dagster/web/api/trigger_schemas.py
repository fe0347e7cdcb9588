"""The response models of the trigger routes. Those of a whole trigger derive from the option declarations."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, get_type_hints
from uuid import UUID

from pydantic import BaseModel, Field, create_model

from bot0_dagster.common.exact_json import ExactNumber, Json
from bot0_dagster.models.options import Declaration
from bot0_dagster.services.deploy import DeployResult, ProposalReport
from bot0_dagster.services.trigger_details import TriggerReport
from bot0_dagster.sources import registry


@dataclass(frozen=True, kw_only=True)
class UnconfirmedDeploy(ProposalReport):
    """A change that was not applied, because it requires `confirm`."""

    applied: Literal[False]


@dataclass(frozen=True, kw_only=True)
class AppliedDeploy(DeployResult):
    """A trigger that was created or changed. A field that does not apply to its source is null."""

    applied: Literal[True]


@dataclass(frozen=True, kw_only=True)
class RotatedSecret:
    secret: str


def _build_option_field(declaration: Declaration) -> Json:
    """Return the type and field info of an option, which a trigger of another kind reports as unset."""
    annotation: Json = ExactNumber if declaration.value_type is Decimal else declaration.field.annotation
    if declaration.unset_value is None:
        annotation |= None
    return annotation, Field(description=declaration.option.help)


def _create_trigger_model() -> type[BaseModel]:
    """Return the model of `TriggerDetails.to_fields`."""
    stored_names = registry.get_default_fields().keys()
    fields: dict[str, Json] = {
        "name": str,
        "type": str,
        "target_daemon_id": UUID,
        "agent_file": dict[str, Json] | None,
    }
    for declaration in registry.list_declarations():
        if declaration.parent:
            fields[declaration.parent] = dict[str, Json] | None
        elif declaration.name in stored_names:
            fields[declaration.name] = _build_option_field(declaration)
    return create_model("Trigger", **fields | get_type_hints(TriggerReport, include_extras=True))


TriggerModel = _create_trigger_model()
PausedTriggerModel = create_model("PausedTrigger", __base__=TriggerModel, warnings=list[str])
