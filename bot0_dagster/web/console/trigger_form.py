"""The routes of the form for a new trigger of any kind."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import ImmutableMultiDict

from bot0_dagster.common import exact_json
from bot0_dagster.errors import Bot0Error, FieldError
from bot0_dagster.models.options import Fields
from bot0_dagster.models.policies import Permissions
from bot0_dagster.models.poll import SandboxPolicy
from bot0_dagster.models.principal import Principal
from bot0_dagster.models.proposal import DryRunSummary
from bot0_dagster.models.trigger import Definition
from bot0_dagster.services import deploy, permission_summary, proposals
from bot0_dagster.services.deploy_definition import build_deploy_definition
from bot0_dagster.sources import registry
from bot0_dagster.web.authentication import CurrentPrincipal
from bot0_dagster.web.console import access, form_controls, rendering
from bot0_dagster.web.console.form_controls import FormValues

router = APIRouter(route_class=access.LoginRequiredRoute)

_SUGGESTED_VALUES = {"trigger.cron": "*/15 * * * *", "notify": "on"}


@dataclass(frozen=True)
class _PermissionReview:
    summary: dict[str, str]
    digest: str


async def _read_form(request: Request) -> FormValues:
    form = await request.form()
    return ImmutableMultiDict([(name, value) for name, value in form.multi_items() if isinstance(value, str)])


@router.get("/new")
def show_form(request: Request, kind: str = "feed") -> Response:
    controls = form_controls.list_controls(kind)
    defaults = [(control.name, value) for control in controls for value in control.get_initial_values()]
    return _render_form(request, kind, ImmutableMultiDict([*defaults, *_SUGGESTED_VALUES.items()]))


@router.post("/new/{step}")
def submit_form(
    principal: CurrentPrincipal,
    request: Request,
    step: Literal["preview", "try", "deploy"],
    values: Annotated[FormValues, Depends(_read_form)],
) -> Response:
    """`preview` is the dry run that the page requests by itself, so it runs only if it just reads."""
    kind = values.get("kind", "feed")
    try:
        fields = form_controls.parse_form(kind, values)
        definition = _build_definition(principal, fields, is_deploy=step == "deploy")
        if step == "preview" and (risk := definition.source.get_dry_run_risk()):
            return _render_form(request, kind, values, notice=f"A dry run {risk}. Press Dry run to start it.")
        if step == "deploy" and (review := _get_pending_review(definition, values)):
            return _render_form(request, kind, values, review=review)
        proposal = deploy.build_proposal(
            principal, definition, None, None, None, sandbox_policy=SandboxPolicy.CONFIRMED
        )
        if step == "deploy":
            return rendering.render_page(
                request, "created", result=deploy.apply_proposal(principal, proposal)
            )
    except Bot0Error as error:
        return _render_form(request, kind, values, error=error)
    summary = proposals.summarize_dry_run(proposal.dry_run) if proposal.dry_run else None
    return _render_form(request, kind, values, dry_run=summary)


def _build_definition(principal: Principal, fields: Fields, *, is_deploy: bool) -> Definition:
    """A dry run needs neither a name nor a response."""
    if not is_deploy:
        return build_deploy_definition(principal, fields | {"name": "dry-run", "notify": True})[0]
    if not any(map(fields.get, ("notify", "response_prompt", "response_command", "external"))):
        raise Bot0Error("Write a prompt or a command, or ask for a notification.")
    definition, existing = build_deploy_definition(principal, fields)
    if existing:
        raise Bot0Error(f"There is already a trigger named {existing.name}.")
    return definition


def _get_pending_review(definition: Definition, values: FormValues) -> _PermissionReview | None:
    """An agent's non-default permissions are shown first, and are deployed only if submitted unchanged."""
    fields = definition.permissions.to_fields()
    digest = hashlib.sha256(exact_json.dumps(fields).encode()).hexdigest()
    is_reviewed = fields == Permissions.get_default_fields() or values.get("reviewed_permissions") == digest
    if is_reviewed or not definition.agent.response_prompt:
        return None
    return _PermissionReview(permission_summary.summarize_permissions(definition), digest)


def _render_form(
    request: Request,
    kind: str,
    values: FormValues,
    *,
    dry_run: DryRunSummary | None = None,
    review: _PermissionReview | None = None,
    notice: str | None = None,
    error: Bot0Error | None = None,
) -> Response:
    invalid_field = error.field if isinstance(error, FieldError) else None
    controls = form_controls.list_controls(kind)
    invalid_control = next(
        (control for control in controls if control.declaration.name == invalid_field), None
    )
    message = str(error) if error else None
    if message and invalid_control:
        message = message.replace(invalid_control.declaration.name, invalid_control.label, 1)
    return rendering.render_page(
        request,
        "new",
        400 if error else 200,
        sources=registry.list_source_classes(),
        source=registry.get_source_class(kind),
        layout=form_controls.build_layout(kind),
        values=values,
        dry_run=dry_run,
        review=review,
        notice=notice,
        error=message,
        invalid_control=invalid_control,
        # A fold with one of these starts open, so that nothing that will be deployed is hidden.
        edited_controls=[
            c for c in controls if [*filter(None, values.getlist(c.name))] != c.get_initial_values()
        ],
    )
